package zkclient_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"path"
	"reflect"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/sirupsen/logrus"
	"go.uber.org/goleak"

	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

// patience bounds every wait. Nothing should come near it.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestOnEachServer starts each kind of server once, and gives each test a chroot.
func TestOnEachServer(t *testing.T) {
	tests := []func(*testing.T, *tree){
		chrootIsCreatedByBrokersOnly,
		deadAndForeignServersInTheListAreSkipped,
		sessionSurvivesALostConnection,
		sessionExpiresWhileCutOff,
		writeQueuedBeforeExpiryNeverLands,
		sessionEndedByTheServerIsNotReplaced,
		callHonoursItsContext,
		watchFiresForAChangeMadeWhileDisconnected,
		repeatedReadsSetOneWatch,
		requestThatAlwaysBreaksTheConnectionFails,

		clusterIDIsCreatedOnce,
		brokerIDsFollowTheReservedRange,
		producerIDBlocksNeverOverlap,
		producerIDBlocksFollowKafkas,

		registrationHasKafkasShape,
		kafkasRegistrationsAreRead,
		lostCreateReplyFindsOwnRegistration,
		brokerIDInUseIsAConflict,
		staleRegistrationAndItsControllerAreReplaced,
		replacingSparesAnotherSessionsController,
		replacingSparesARegistrationMadeMeanwhile,
		deregistrationIsNoticed,
		evictionDeposesAndIsRecorded,
		evictionMissesALaterLife,
		sparedBrokerIsEvictedOnlyByItsNextLife,

		electionRaisesTheEpoch,
		lostElectionReplyStillWins,
		deposedControllerCannotWrite,
		malformedEpochStopsTheElection,

		topicIsCreatedWithItsConfig,
		lostReplyToATopicWriteIsSuccess,
		oversizedTopicIsRefusedWhole,
		rewritingATopicKeepsUnknownFields,
		rewritingAChangedTopicFails,
		malformedTopicsDoNotHideOthers,
		droppedTopicIDIsRestored,
		statesBeyondOneRequestAreWritten,
		stateConflictWritesNothing,
		statesOfAVanishedTopicAreRefused,
		configChangesAreFollowed,
		concurrentConfigEditsAreAllKept,

		isrChangeLandsWithItsNotice,
		isrChangeOfAnEarlierEpochOrTopicIsSuperseded,
		logDirEventReachesTheController,
		assignmentsHaveKafkasShape,
		reassignmentsAreStruckOneByOne,
		deletionLeavesOnlyItsRecord,
		deletionSurvivesALostReply,
		disabledDeletionOnlyFinishesWhatHasBegun,
		recordOfDeletionsIsBounded,

		consumerOffsetsHaveKafkasShape,
		groupNameCannotLeaveItsPlace,
		consumersHaveKafkasShape,
		partitionHasOneOwner,
		releaseSentTwiceSparesTheNextOwner,
		onlyAnInactiveGroupIsDeleted,

		newZnodesHaveKafkasACLs,
		strangerIsToldTheRemedy,
		toolProtectsZnodesAsTheTreeIsProtected,
		toolWithCredentialsSecuresATreeThatItBegins,
		treeIsSecuredRotatedAndOpened,
		znodeThatIsAnothersFailsTheSecuring,
		credentialsComeFirstOnEveryConnection,
		protectedTopicStopsNoOtherDeletion,
	}
	zktest.Each(t, func(t *testing.T, addr string) {
		for _, test := range tests {
			name := path.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:]
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newTree(t, addr, "/"+name))
			})
		}
	})
}

// tree is one test's part of a server, with a plain client that plays Kafka.
type tree struct {
	t      *testing.T
	ctx    context.Context
	addr   string
	chroot string
	raw    *zk.Conn
}

func quiet() *logrus.Logger {
	log := logrus.New()
	log.SetOutput(io.Discard)
	return log
}

func newTree(t *testing.T, addr, chroot string) *tree {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	raw, _, err := zk.Connect([]string{addr}, patience, zk.WithLogger(quiet()))
	check(t, err)
	t.Cleanup(raw.Close)
	return &tree{t: t, ctx: ctx, addr: addr, chroot: chroot, raw: raw}
}

func (z *tree) config() zkclient.Config {
	return zkclient.Config{Servers: []string{z.addr}, Chroot: z.chroot, CreateChroot: true, SessionTimeout: patience, Logger: quiet()}
}

func (z *tree) connectWith(cfg zkclient.Config) *zkclient.Session {
	z.t.Helper()
	session, err := zkclient.Connect(z.ctx, cfg)
	check(z.t, err)
	z.t.Cleanup(session.Close)
	return session
}

func (z *tree) connect() *zkclient.Session { return z.connectWith(z.config()) }

func (z *tree) connectByProxy(sessionTimeout time.Duration) (*zkclient.Session, *zktest.Proxy) {
	proxy := zktest.NewProxy(z.t, z.addr)
	cfg := z.config()
	cfg.Servers, cfg.SessionTimeout, cfg.ConnectionTimeout = []string{proxy.Addr()}, sessionTimeout, patience
	session := z.connectWith(cfg)
	z.t.Cleanup(proxy.Restore)
	return session, proxy
}

func (z *tree) connectByWire() (*zkclient.Session, *wire) {
	w := new(wire)
	cfg := z.config()
	cfg.Dial = w.dial
	return z.connectWith(cfg), w
}

func (z *tree) elect(session *zkclient.Session) *zkclient.Term {
	z.t.Helper()
	term, err := session.Elect(z.ctx, 1)
	check(z.t, err)
	return term
}

// put sets or creates a znode, with its parents.
func (z *tree) put(name, data string) {
	z.t.Helper()
	parent := ""
	for part := range strings.SplitSeq((z.chroot + name)[1:], "/") {
		parent += "/" + part
		var initial []byte
		if parent == z.chroot+name {
			initial = []byte(data)
		}
		_, err := z.raw.Create(parent, initial, 0, zk.WorldACL(zk.PermAll))
		if errors.Is(err, zk.ErrNodeExists) {
			if err = nil; initial != nil {
				_, err = z.raw.Set(parent, initial, -1)
			}
		}
		check(z.t, err)
	}
}

func (z *tree) remove(name string) {
	z.t.Helper()
	check(z.t, z.raw.Delete(z.chroot+name, -1))
}

func (z *tree) exists(name string) bool {
	z.t.Helper()
	exists, _, err := z.raw.Exists(z.chroot + name)
	check(z.t, err)
	return exists
}

// expect compares a znode's JSON, apart from any timestamp.
func (z *tree) expect(name, want string) {
	z.t.Helper()
	data, _, err := z.raw.Get(z.chroot + name)
	check(z.t, err)
	var got, wanted any
	check(z.t, json.Unmarshal(data, &got))
	check(z.t, json.Unmarshal([]byte(want), &wanted))
	if fields, ok := got.(map[string]any); ok {
		if _, isText := fields["timestamp"].(string); isText {
			delete(fields, "timestamp")
		}
	}
	if !reflect.DeepEqual(got, wanted) {
		z.t.Fatalf("%s holds\n%s, want\n%s", name, data, want)
	}
}

func await[T any](z *tree, what string, c <-chan T) T {
	z.t.Helper()
	select {
	case value := <-c:
		return value
	case <-z.ctx.Done():
		z.t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

func (z *tree) eventually(what string, condition func() bool) {
	z.t.Helper()
	for !condition() {
		await(z, what, time.After(5*time.Millisecond))
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

// wire watches a session's requests, and interferes at exact points.
type wire struct {
	repliesToLose atomic.Int32           // of the next writes
	beforeWrite   atomic.Pointer[func()] // runs once
	spoilPassword atomic.Bool            // so that the server disowns the session
	watchesSet    atomic.Int32
	current       atomic.Pointer[wireConn]
}

type wireConn struct {
	net.Conn
	wire    *wire
	greeted bool
	doomed  atomic.Bool
}

func (w *wire) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	w.current.Store(&wireConn{Conn: conn, wire: w})
	return w.current.Load(), nil
}

func (c *wireConn) Write(packet []byte) (int, error) {
	const exists, getData, getChildren, multi = 3, 4, 12, 14
	last := len(packet) - 1
	switch opcode := binary.BigEndian.Uint32(packet[8:]); {
	case !c.greeted:
		if c.greeted = true; c.wire.spoilPassword.Load() {
			packet = append(packet[:last:last], packet[last]+1)
		}
	case opcode == multi:
		if hook := c.wire.beforeWrite.Swap(nil); hook != nil {
			(*hook)()
		}
		if c.wire.repliesToLose.Load() > 0 {
			c.wire.repliesToLose.Add(-1)
			c.doomed.Store(true)
		}
	case opcode == exists || opcode == getData || opcode == getChildren:
		c.wire.watchesSet.Add(int32(packet[last]))
	}
	return c.Conn.Write(packet)
}

func (c *wireConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.doomed.Load() {
		return 0, io.EOF
	}
	return n, err
}
