package health

import (
	"strings"
	"testing"

	"gregor/protocol"
)

// Brokers 0 and 1 are live, 2 is down, and min.insync.replicas is 2.
func TestWhatEachStateOfAPartitionIsCalled(t *testing.T) {
	for name, c := range map[string]struct {
		partition
		want []string // the start of each finding's check and remedy
	}{
		"sound":        {partition{leader: 0, replicas: []int32{0, 1}, isr: []int32{0, 1}}, nil},
		"being moved":  {partition{leader: 0, replicas: []int32{2, 0, 1}, isr: []int32{0, 1}, adding: []int32{2}}, nil},
		"replica down": {partition{leader: 0, replicas: []int32{0, 1, 2}, isr: []int32{0, 1}}, []string{"under-replicated: start broker 2"}},
		"lagging":      {partition{leader: 0, replicas: []int32{0, 1}, isr: []int32{0}}, []string{"under-min-isr: wait for broker 1", "under-replicated: wait for broker 1"}},
		"one copy":     {partition{leader: 0, replicas: []int32{0}, isr: []int32{0}}, []string{"under-min-isr: lower min.insync.replicas", "few-copies: give"}},
		"last down":    {partition{leader: -1, replicas: []int32{0, 2}, isr: []int32{2}}, []string{"offline: start broker 2; as a last resort"}},
		"dead leader":  {partition{leader: 2, replicas: []int32{2, 3}, isr: []int32{2, 3}}, []string{"offline: start brokers 2, 3"}},
		"failed disks": {partition{leader: -1, replicas: []int32{1, 0}, isr: []int32{0}}, []string{"offline: read the logs of brokers 0, 1"}},
	} {
		c.TopicPartition = protocol.TopicPartition{Topic: "t"}
		s := survey{brokers: map[int32]*broker{0: {}, 1: {}}, partitions: []*partition{&c.partition}, minISR: map[string]int{"t": 2}}
		found := s.diagnose()
		if len(found) != len(c.want) {
			t.Errorf("%s: found %v, want %q", name, found, c.want)
			continue
		}
		for i, f := range found {
			if !strings.HasPrefix(f.Check+": "+f.Remedy, c.want[i]) {
				t.Errorf("%s: found %v, want %q", name, f, c.want[i])
			}
		}
	}
}

func TestAControllerThatIsNotLiveIsMissing(t *testing.T) {
	for _, controller := range []int32{-1, 2} {
		s := survey{controller: controller, brokers: map[int32]*broker{0: {}}}
		if found := s.diagnose(); len(found) != 1 || found[0].Check != noController {
			t.Errorf("with controller %d, found %v", controller, found)
		}
	}
}
