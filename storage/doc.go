// Package storage keeps partition logs in Kafka's file formats.
//
// A Manager owns the log dirs, their checkpoints, retention and compaction. A Log is a run
// of segments, each a .log file with an offset index and a time index, along
// with the producer state and leader epochs that its batches imply.
//
// Only the .log files and the log start offset are truth; producer snapshots
// are too once the segments below them are gone. Everything else is rebuilt when
// it is missing or wrong. Nothing is synced unless someone asks: creating a log
// or a segment notes what the next Sync owes.
//
// Locks are taken in this order: Log.turn, Log.syncMu, Log.writeMu, segment.mu, Log.mu,
// then those of the file cache.
package storage
