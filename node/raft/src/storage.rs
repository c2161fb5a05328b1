//! The entries that raft-rs reads back. They are a copy: the log on disk belongs to Python.

use raft::eraftpb::{Entry, Snapshot};
use raft::{Error, GetEntriesContext, RaftState, Result, Storage, StorageError};

pub struct Entries {
    initial_state: RaftState,
    /// The index and term of the entry just before `entries`.
    base: (u64, u64),
    entries: Vec<Entry>,
    pub applied: u64,
}

impl Entries {
    pub fn new(
        initial_state: RaftState,
        base: (u64, u64),
        entries: Vec<Entry>,
        applied: u64,
    ) -> Self {
        Self { initial_state, base, entries, applied }
    }

    fn offset(&self, index: u64) -> usize {
        (index - self.base.0 - 1) as usize
    }

    /// Adds entries, in place of any from the same index on.
    pub fn append(&mut self, entries: &[Entry]) {
        if let Some(first) = entries.first() {
            self.entries.truncate(self.offset(first.index));
            self.entries.extend_from_slice(entries);
        }
    }

    /// Forgets the entries up to and including `index`.
    pub fn compact(&mut self, index: u64) -> Result<()> {
        if index > self.base.0 {
            let term = self.term(index)?;
            self.entries.drain(..=self.offset(index));
            self.base = (index, term);
        }
        Ok(())
    }
}

impl Storage for Entries {
    fn initial_state(&self) -> Result<RaftState> {
        Ok(self.initial_state.clone())
    }

    fn entries(
        &self,
        low: u64,
        high: u64,
        max_size: impl Into<Option<u64>>,
        _: GetEntriesContext,
    ) -> Result<Vec<Entry>> {
        if low <= self.base.0 {
            return Err(Error::Store(StorageError::Compacted));
        }
        let max_size = max_size.into().unwrap_or(u64::MAX);
        let mut size = 0;
        // The entry that crosses the limit is included, so there is always at least one.
        let fitting =
            self.entries[self.offset(low)..self.offset(high)].iter().take_while(|entry| {
                let fits = size <= max_size;
                size += entry.data.len() as u64;
                fits
            });
        Ok(fitting.cloned().collect())
    }

    fn term(&self, index: u64) -> Result<u64> {
        if index < self.base.0 {
            Err(Error::Store(StorageError::Compacted))
        } else if index == self.base.0 {
            Ok(self.base.1)
        } else {
            let entry = self.entries.get(self.offset(index));
            entry.map(|entry| entry.term).ok_or(Error::Store(StorageError::Unavailable))
        }
    }

    fn first_index(&self) -> Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> Result<u64> {
        Ok(self.base.0 + self.entries.len() as u64)
    }

    /// Only tells raft-rs where a follower will resume. The state itself travels outside Raft.
    fn snapshot(&self, _request_index: u64, _to: u64) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        snapshot.mut_metadata().index = self.applied;
        snapshot.mut_metadata().term = self.term(self.applied)?;
        Ok(snapshot)
    }
}
