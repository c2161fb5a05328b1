# Takes a backup into the working directory, and then deletes all but the last $KEEP.
# With $RESTORE set to the name of one, restores that instead.
set -eu

if [ -n "${RESTORE:-}" ]; then
  exec cairngraph restore --from "$RESTORE"
fi

# What a job that was killed left behind could fill the volume, and then none would finish again.
for partial in 2???????T??????Z/commits.gz.partial; do
  [ ! -e "$partial" ] || find "$partial" -mmin +60 -delete
done

cairngraph backup --to "$(date -u +%Y%m%dT%H%M%SZ)"

# Only a backup that has finished has a manifest, so failures never push good ones out.
oldest_kept=$(printf '%s\n' 2???????T??????Z/manifest.json | tail -n "$KEEP" | head -n 1)
for backup in 2???????T??????Z; do
  [ "$backup/manifest.json" != "$oldest_kept" ] || break
  rm -r "$backup"
  echo "Deleted $backup"
done
