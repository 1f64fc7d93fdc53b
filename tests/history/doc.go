// Package history runs workloads against a cluster through a real client, records
// what they were told, and checks that against what the brokers ended up storing.
// It knows nothing of how the cluster runs or of what is done to it.
//
//	run, err := history.Start(ctx, history.Options{Addrs: addrs, Seed: seed, MinISR: 2})
//	defer run.Close()
//	// Inject faults. Reassign, ElectPreferred and ReplaceTopic add an operator's.
//	// Then heal everything, and have every broker running.
//	h := run.Settle(ctx)
//	// Stop the brokers, so that their files stand still.
//	err = h.Inspect(map[int32]history.Disk{0: {FS: vfs.OS{}, LogDirs: dirs}, ...})
//	for _, violation := range h.Check() {
//		t.Error(violation)
//	}
//	t.Log(h.Summary())
//
// The cluster needs three brokers or more, and [Settings]. No fault may destroy
// as many disks as MinISR, and unclean elections must be off.
//
// [Kind] lists what Check can find, and docs/simulation.md describes the workloads.
package history
