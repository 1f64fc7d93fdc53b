package zkclient_test

import (
	"errors"
	"testing"

	"gregor/zkclient"
)

func plaintext(host string, port int32) zkclient.Endpoint {
	return zkclient.Endpoint{Listener: "PLAINTEXT", SecurityProtocol: "PLAINTEXT", Host: host, Port: port}
}

func gregor(id int32) zkclient.Broker {
	return zkclient.Broker{ID: id, Endpoints: []zkclient.Endpoint{plaintext("h", 1)}, DiskIDs: []zkclient.UUID{zkclient.NewUUID()}}
}

// register returns the registration as it is read back.
func (z *tree) register(session *zkclient.Session, broker zkclient.Broker) zkclient.Broker {
	z.t.Helper()
	epoch, err := session.Register(z.ctx, broker)
	check(z.t, err)
	registered, err := session.Broker(z.ctx, broker.ID)
	check(z.t, err)
	equal(z.t, registered.Epoch, epoch)
	equal(z.t, registered.Session, session.ID())
	return registered
}

func conflict(t *testing.T, err error) zkclient.Broker {
	t.Helper()
	conflict, ok := errors.AsType[*zkclient.ConflictError](err)
	if !ok {
		t.Fatalf("got %v, want a conflict", err)
	}
	return conflict.Present
}

func registrationHasKafkasShape(t *testing.T, z *tree) {
	broker := gregor(3)
	broker.Rack = "r1"
	broker.Endpoints = []zkclient.Endpoint{{Listener: "INSIDE", SecurityProtocol: "SSL", Host: "::1", Port: 9093}, plaintext("h", 9092)}
	session := z.connect()
	read := z.register(session, broker)
	z.expect("/brokers/ids/3", `{"listener_security_protocol_map":{"INSIDE":"SSL","PLAINTEXT":"PLAINTEXT"},
		"endpoints":["INSIDE://[::1]:9093","PLAINTEXT://h:9092"],"rack":"r1","jmx_port":-1,"host":"h","port":9092,"version":4,
		"gregor_disk_ids":["`+broker.DiskIDs[0].String()+`"]}`)
	equal(t, read.Endpoints, broker.Endpoints)
	equal(t, read.DiskIDs, broker.DiskIDs)
	equal(t, z.register(session, zkclient.Broker{ID: 10, Endpoints: broker.Endpoints}).IsGregor(), true)

	session.Close()
	known, err := z.connect().KnownBrokerIDs(z.ctx)
	check(t, err)
	equal(t, known, []int32{3, 10})
}

func kafkasRegistrationsAreRead(t *testing.T, z *tree) {
	z.put("/brokers/ids/0", `{"jmx_port":-1,"timestamp":"1","host":"h","version":1,"port":9092}`)
	z.put("/brokers/ids/1", `{"jmx_port":-1,"endpoints":["PLAINTEXT://h:9092"],"host":"h","version":3,"port":9092}`)
	z.put("/brokers/ids/10", `{"features":{},"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},
		"endpoints":["PLAINTEXT://h:9092"],"rack":null,"jmx_port":-1,"port":-1,"host":null,"version":5,"timestamp":"1"}`)
	z.put("/brokers/ids/3", `{"endpoints":["nonsense"]}`)
	z.put("/brokers/ids/four", `{}`)
	brokers, err := z.connect().Brokers(z.ctx)
	check(t, err)
	var ids []int32
	for _, broker := range brokers {
		ids = append(ids, broker.ID)
		equal(t, broker.Endpoints, []zkclient.Endpoint{plaintext("h", 9092)})
		equal(t, broker.IsGregor(), false)
	}
	equal(t, ids, []int32{0, 1, 10})
}

func lostCreateReplyFindsOwnRegistration(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	check(t, session.CreateBasePaths(z.ctx))
	wire.repliesToLose.Store(1)
	z.register(session, gregor(1))
	equal(t, wire.repliesToLose.Load(), 0)
}

func brokerIDInUseIsAConflict(t *testing.T, z *tree) {
	first := z.register(z.connect(), gregor(1))
	_, err := z.connect().Register(z.ctx, gregor(1))
	equal(t, conflict(t, err), first)

	z.put("/brokers/ids/2", `{"host":"h","version":1,"port":9092}`)
	session := z.connect()
	_, err = session.Register(z.ctx, gregor(2))
	_, err = session.ReplaceRegistration(z.ctx, gregor(2), conflict(t, err))
	equal(t, conflict(t, err).IsGregor(), false)
}

func staleRegistrationAndItsControllerAreReplaced(t *testing.T, z *tree) {
	dead := z.connect()
	stale := z.register(dead, gregor(1))
	z.elect(dead)

	session, wire := z.connectByWire()
	wire.repliesToLose.Store(1)
	epoch, err := session.ReplaceRegistration(z.ctx, gregor(1), stale)
	check(t, err)
	equal(t, epoch > stale.Epoch, true)
	equal(t, z.elect(session).Epoch, 2)

	dead.Close() // must take nothing with it
	present, err := session.Broker(z.ctx, 1)
	check(t, err)
	equal(t, present.Epoch, epoch)
	equal(t, z.exists("/controller"), true)
}

func replacingSparesAnotherSessionsController(t *testing.T, z *tree) {
	dead, other := z.connect(), z.connect()
	stale := z.register(dead, gregor(1))
	z.elect(dead)

	session, wire := z.connectByWire()
	wire.beforeWrite.Store(new(func() {
		_ = dead.Resign(z.ctx)
		_, _ = other.Elect(z.ctx, 2)
	}))
	_, err := session.ReplaceRegistration(z.ctx, gregor(1), stale)
	check(t, err)
	z.expect("/controller", `{"version":1,"brokerid":2}`)
}

func replacingSparesARegistrationMadeMeanwhile(t *testing.T, z *tree) {
	rival := z.connect()
	for id, newcomer := range []func(){
		func() { _, _ = rival.Register(z.ctx, gregor(0)) },
		func() { // as Kafka 0.11 registers
			z.put("/brokers/ids/1", `{"host":"h","port":1}`)
		},
		func() { // as Kafka 3.9 does
			z.put("/brokers/ids/2", `{"host":"h","port":1}`)
			z.put("/brokers/ids/2", `{"host":"h","port":1}`)
		},
	} {
		dead := z.connect()
		stale := z.register(dead, gregor(int32(id)))
		session, wire := z.connectByWire()
		wire.beforeWrite.Store(new(func() {
			dead.Close()
			newcomer()
		}))
		_, err := session.ReplaceRegistration(z.ctx, gregor(stale.ID), stale)
		equal(t, conflict(t, err).Epoch > stale.Epoch, true)
	}
}

func deregistrationIsNoticed(t *testing.T, z *tree) {
	session := z.connect()
	own := z.register(session, gregor(1))
	gone := make(chan error, 1)
	go func() { gone <- session.AwaitDeregistration(z.ctx, 1, own.Epoch) }()

	taker := z.connect()
	equal(t, len(gone), 0)
	epoch, err := taker.ReplaceRegistration(z.ctx, gregor(1), own)
	check(t, err)
	check(t, await(z, "the replacement", gone))

	go func() { gone <- session.AwaitDeregistration(z.ctx, 1, epoch) }()
	session.Close()
	failsWith(t, await(z, "the end of the session", gone), zkclient.ErrClosed)
}

func electionRaisesTheEpoch(t *testing.T, z *tree) {
	z.put("/controller_epoch", "6")
	first, second := z.connect(), z.connect()
	term := z.elect(first)
	equal(t, term.Epoch, 7)
	z.expect("/controller", `{"version":1,"brokerid":1}`)
	watcher := first.NewWatcher()
	defer watcher.Close()
	check(t, watcher.CheckTerm(z.ctx, term))

	won := make(chan error)
	go func() {
		_, err := second.Elect(z.ctx, 2)
		won <- err
	}()
	check(t, second.Resign(z.ctx)) // not its seat
	check(t, watcher.CheckTerm(z.ctx, term))
	check(t, first.Resign(z.ctx))
	check(t, await(z, "the second election", won))
	z.expect("/controller_epoch", "8")
	await(z, "the watch", watcher.Changed())
	failsWith(t, watcher.CheckTerm(z.ctx, term), zkclient.ErrFenced)
}

func lostElectionReplyStillWins(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	wire.repliesToLose.Store(1)
	equal(t, z.elect(session).Epoch, 1)
	z.expect("/controller_epoch", "1")
}

func deposedControllerCannotWrite(t *testing.T, z *tree) {
	z.put("/brokers/topics/a", `{"version":1,"partitions":{"0":[1]}}`)
	z.put("/config/changes/config_change_0000000000", "{}")
	paused := z.connect()
	term := z.elect(paused)
	topic, err := paused.Topic(z.ctx, "a")
	check(t, err)
	z.remove("/controller")
	z.elect(z.connect())

	_, err = term.WriteStates(z.ctx, firstStates(topic))
	failsWith(t, err, zkclient.ErrFenced)
	_, err = term.AdoptTopics(z.ctx, []zkclient.Topic{topic})
	failsWith(t, err, zkclient.ErrFenced)
	failsWith(t, term.PurgeConfigNotices(z.ctx, []string{"config_change_0000000000"}), zkclient.ErrFenced)
	_, err = term.WriteAssignments(z.ctx, map[string]zkclient.TopicAssignments{"a": {Partitions: map[int32]zkclient.Assignment{0: {Replicas: []int32{2}}}}})
	failsWith(t, err, zkclient.ErrFenced)
	z.put("/admin/reassign_partitions", "{}")
	failsWith(t, term.StrikeReassignments(z.ctx, nil), zkclient.ErrFenced)
	check(t, paused.MarkForDeletion(z.ctx, "a"))
	_, err = term.DeleteTopics(z.ctx, []string{"a"}, true)
	failsWith(t, err, zkclient.ErrFenced)
	z.expect("/brokers/topics/a", `{"version":1,"partitions":{"0":[1]}}`)
	equal(t, z.exists("/brokers/topics/a/partitions"), false)
}

func malformedEpochStopsTheElection(t *testing.T, z *tree) {
	z.put("/controller_epoch", "seven")
	_, err := z.connect().Elect(z.ctx, 1)
	_, malformed := errors.AsType[*zkclient.MalformedError](err)
	equal(t, malformed, true)
	equal(t, z.exists("/controller"), false)
}
