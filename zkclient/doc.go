// Package zkclient holds one ZooKeeper session and gives typed access to every
// znode that Kafka keeps. No other package spells a path.
//
// A Session outlives lost connections but never its own expiry, so nothing
// issued on one session can land on the next. A long-running caller loops:
//
//	for {
//		session, err := zkclient.Connect(ctx, cfg)
//		...
//		<-session.Done()
//		session.Close()
//	}
//
// Calls wait out a lost connection until their context or the session ends.
// Every write is conditional, so one whose reply was lost is sent again and its
// outcome read back. Only a write that is cut short by its context, by the end
// of the session or by ErrConnectionLost may or may not have been applied.
package zkclient
