// Package scripted drives Kafka clients for Python and Node.js against Gregor.
//
// Each client has a driver in testdata that only calls the library and tells what happened; every check is
// made here. A driver takes a job as JSON in its one argument, and prints events as lines of JSON:
//
//	produce   sends the records on its input, and prints each one's offset once all are acknowledged
//	consume   reads in a group until its input ends, printing its assignments and records, and committing
//	transact  copies a topic and commits the group's offsets in a transaction, then aborts a second that
//	          copies it again and takes the offsets back to 0
package scripted
