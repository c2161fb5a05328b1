//! raft-rs for Python, with no I/O, threads or product logic.
//!
//! Ticks, messages and proposals go in; what to persist, send and apply comes out of `ready`.
//! `cairngraph_node.consensus.engine` documents each method and gives names to the tuples.

mod storage;

use std::fmt::Display;

use protobuf::{Message as _, ProtobufEnum};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use raft::eraftpb::{
    ConfChangeSingle, ConfChangeType, ConfChangeV2, ConfState, Entry, EntryType, HardState,
    Message, MessageType,
};
use raft::{Config, RaftState, RawNode, SnapshotStatus, StateRole, INVALID_ID};

use storage::Entries;

const MESSAGE_MAX_BYTES: u64 = 1 << 20;
const MESSAGES_IN_FLIGHT_MAX: usize = 64;

type Bytes<'py> = Bound<'py, PyBytes>;
/// Index, term, kind and data.
type PyEntry<'py> = (u64, u64, i32, Bytes<'py>);
/// Term, vote and commit index.
type PyHardState = (u64, u64, u64);
/// Voters, learners, outgoing voters, next learners, and whether a joint state ends by itself.
type PyMembership = (Vec<u64>, Vec<u64>, Vec<u64>, Vec<u64>, bool);
/// Recipient and encoded message.
type PyMessage<'py> = (u64, Bytes<'py>);

#[derive(IntoPyObject)]
struct PyReady<'py>(
    u64,
    Option<PyHardState>,
    Vec<PyEntry<'py>>,
    Vec<PyEntry<'py>>,
    Vec<PyMessage<'py>>,
    Vec<PyMessage<'py>>,
    Vec<u64>,
    Vec<u64>,
);

fn refuse(error: impl Display) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn entry_from_python((index, term, kind, data): PyEntry) -> PyResult<Entry> {
    let entry_type = EntryType::from_i32(kind).ok_or_else(|| refuse("unknown kind of entry"))?;
    let data = data.as_bytes().to_vec().into();
    Ok(Entry { index, term, entry_type, data, ..Default::default() })
}

fn entries_to_python<'py>(py: Python<'py>, entries: &[Entry]) -> Vec<PyEntry<'py>> {
    let convert = |e: &Entry| (e.index, e.term, e.entry_type.value(), PyBytes::new(py, &e.data));
    entries.iter().map(convert).collect()
}

/// Encodes messages, except that the recipient of a snapshot is noted in `snapshots_wanted`.
fn messages_to_python<'py>(
    py: Python<'py>,
    messages: Vec<Message>,
    snapshots_wanted: &mut Vec<u64>,
) -> PyResult<Vec<PyMessage<'py>>> {
    let mut encoded = Vec::with_capacity(messages.len());
    for message in messages {
        if message.msg_type == MessageType::MsgSnapshot {
            snapshots_wanted.push(message.to);
        } else {
            let bytes = message.write_to_bytes().map_err(refuse)?;
            encoded.push((message.to, PyBytes::new(py, &bytes)));
        }
    }
    Ok(encoded)
}

/// One replica of one group.
#[pyclass(module = "cairngraph_node._raft")]
struct RawRaft {
    node: RawNode<Entries>,
}

#[pymethods]
impl RawRaft {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        id: u64,
        hard_state: PyHardState,
        membership: PyMembership,
        base: (u64, u64),
        entries: Vec<PyEntry>,
        applied: u64,
        election_ticks: (usize, usize),
        apply_max_bytes: u64,
    ) -> PyResult<Self> {
        let (term, vote, commit) = hard_state;
        let (voters, learners, voters_outgoing, learners_next, auto_leave) = membership;
        let state = RaftState::new(
            HardState { term, vote, commit, ..Default::default() },
            ConfState {
                voters,
                learners,
                voters_outgoing,
                learners_next,
                auto_leave,
                ..Default::default()
            },
        );
        let entries = entries.into_iter().map(entry_from_python).collect::<PyResult<_>>()?;
        let config = Config {
            id,
            applied,
            heartbeat_tick: 1,
            election_tick: election_ticks.0,
            min_election_tick: election_ticks.0,
            max_election_tick: election_ticks.1,
            pre_vote: true,
            check_quorum: true,
            max_size_per_msg: MESSAGE_MAX_BYTES,
            max_inflight_msgs: MESSAGES_IN_FLIGHT_MAX,
            max_committed_size_per_ready: apply_max_bytes,
            ..Default::default()
        };
        let logger = slog::Logger::root(slog::Discard, slog::o!());
        let storage = Entries::new(state, base, entries, applied);
        Ok(Self { node: RawNode::new(&config, storage, &logger).map_err(refuse)? })
    }

    /// The term, the leader (0 if unknown), and whether that is this replica.
    fn role(&self) -> (u64, u64, bool) {
        let raft = &self.node.raft;
        (raft.term, raft.leader_id, raft.state == StateRole::Leader)
    }

    fn hard_state(&self) -> PyHardState {
        let state = self.node.raft.hard_state();
        (state.term, state.vote, state.commit)
    }

    fn last_index(&self) -> u64 {
        self.node.raft.raft_log.last_index()
    }

    fn term_of(&self, index: u64) -> u64 {
        self.node.raft.raft_log.term(index).unwrap_or(0)
    }

    fn matched(&self) -> Vec<(u64, u64)> {
        self.node.raft.prs().iter().map(|(id, progress)| (*id, progress.matched)).collect()
    }

    /// The caller draws the election timeout, so that a seed decides it.
    fn tick(&mut self, election_ticks: usize) {
        self.node.raft.set_randomized_election_timeout(election_ticks);
        self.node.tick();
    }

    fn campaign(&mut self) -> PyResult<()> {
        self.node.campaign().map_err(refuse)
    }

    fn step(&mut self, message: &[u8]) -> PyResult<()> {
        let message = Message::parse_from_bytes(message).map_err(refuse)?;
        // An error only means that the sender is no longer a member.
        let _ = self.node.step(message);
        Ok(())
    }

    fn propose(&mut self, commands: Vec<Bytes>) -> bool {
        let entries = commands
            .iter()
            .map(|data| Entry { data: data.as_bytes().to_vec().into(), ..Default::default() });
        let message = Message {
            msg_type: MessageType::MsgPropose,
            from: self.node.raft.id,
            entries: entries.collect(),
            ..Default::default()
        };
        // A follower would forward the proposal, and nobody would know where it went.
        self.role().2 && self.node.raft.step(message).is_ok()
    }

    fn propose_membership(
        &mut self,
        voters: Vec<u64>,
        learners: Vec<u64>,
        removed: Vec<u64>,
    ) -> bool {
        let mut change = ConfChangeV2::default();
        for (ids, change_type) in [
            (voters, ConfChangeType::AddNode),
            (learners, ConfChangeType::AddLearnerNode),
            (removed, ConfChangeType::RemoveNode),
        ] {
            for node_id in ids {
                change.changes.push(ConfChangeSingle {
                    change_type,
                    node_id,
                    ..Default::default()
                });
            }
        }
        self.role().2
            && !self.node.raft.has_pending_conf()
            && self.node.propose_conf_change(vec![], change).is_ok()
    }

    fn apply_membership(&mut self, data: &[u8]) -> PyResult<PyMembership> {
        let change = ConfChangeV2::parse_from_bytes(data).map_err(refuse)?;
        let state = self.node.apply_conf_change(&change).map_err(refuse)?;
        // raft-rs lets a leader that has been removed go on leading, and panics at its next sync.
        let raft = &mut self.node.raft;
        if raft.state == StateRole::Leader && !raft.promotable() {
            raft.become_follower(raft.term, INVALID_ID);
        }
        Ok((
            state.voters,
            state.learners,
            state.voters_outgoing,
            state.learners_next,
            state.auto_leave,
        ))
    }

    fn transfer_leadership(&mut self, to: u64) {
        self.node.transfer_leader(to);
    }

    fn confirm_leadership(&mut self, token: u64) {
        self.node.read_index(token.to_be_bytes().to_vec());
    }

    fn ready<'py>(&mut self, py: Python<'py>) -> PyResult<Option<PyReady<'py>>> {
        if !self.node.has_ready() {
            return Ok(None);
        }
        let mut ready = self.node.ready();
        self.node.mut_store().append(ready.entries());
        let mut snapshots_wanted = Vec::new();
        let tokens = ready.take_read_states().into_iter().map(|read| read.request_ctx.try_into());
        let result = PyReady(
            ready.number(),
            ready.must_sync().then(|| self.hard_state()),
            entries_to_python(py, ready.entries()),
            entries_to_python(py, ready.committed_entries()),
            messages_to_python(py, ready.take_messages(), &mut snapshots_wanted)?,
            messages_to_python(py, ready.take_persisted_messages(), &mut snapshots_wanted)?,
            tokens.flatten().map(u64::from_be_bytes).collect(),
            snapshots_wanted,
        );
        self.node.advance_append_async(ready);
        Ok(Some(result))
    }

    fn report_persisted(&mut self, number: u64) {
        self.node.on_persist_ready(number);
    }

    fn report_applied(&mut self, index: u64) {
        self.node.mut_store().applied = index;
        self.node.advance_apply_to(index);
    }

    fn report_snapshot(&mut self, to: u64, delivered: bool) {
        let status = if delivered { SnapshotStatus::Finish } else { SnapshotStatus::Failure };
        self.node.report_snapshot(to, status);
    }

    fn report_unreachable(&mut self, to: u64) {
        self.node.report_unreachable(to);
    }

    fn compact(&mut self, index: u64) -> PyResult<()> {
        self.node.mut_store().compact(index).map_err(refuse)
    }
}

#[pymodule]
fn _raft(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<RawRaft>()
}
