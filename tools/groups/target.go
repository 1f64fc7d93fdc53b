package groups

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"gregor/protocol"
	"gregor/tools/cli"
)

var targetFlags = []string{"to-earliest", "to-latest", "to-current", "to-offset", "shift-by", "to-datetime", "by-duration", "from-file"}

func (o *options) targetFlags() {
	flags := o.cmd.Flags()
	flags.Bool("to-earliest", false, "reset to the oldest record")
	flags.Bool("to-latest", false, "reset to the end")
	flags.Bool("to-current", false, "reset to the committed offset, or to the end if there is none")
	cli.IntFlag(o.cmd, &o.toOffset, "to-offset", 0, "reset to this offset")
	cli.IntFlag(o.cmd, &o.shiftBy, "shift-by", -maxShift, "move the committed offset by so much; negative goes back")
	flags.String("to-datetime", "", "reset to the first record at or after a `time` such as 2017-11-06T20:27:40.000, in UTC unless it ends in a zone")
	flags.String("by-duration", "", "reset to the first record within a `duration` of now, such as P1DT2H30M")
	flags.String("from-file", "", "reset to the offsets in a CSV `file` of topic,partition,offset or group,topic,partition,offset")
}

// maxShift keeps a shifted offset from overflowing.
const maxShift = math.MaxInt64 / 2

// logs are the partitions of one group's reset.
type logs struct {
	*cluster
	group        string
	partitions   []protocol.TopicPartition
	starts, ends offsetMap
}

// A target says where offsets are to go. They may be outside the logs.
type target func(context.Context, logs) (offsetMap, error)

func (o *options) parseTarget(flag string) (target, error) {
	text := o.cmd.Flag(flag).Value.String()
	switch flag {
	case "to-earliest":
		return func(_ context.Context, l logs) (offsetMap, error) { return l.starts, nil }, nil
	case "to-latest":
		return func(_ context.Context, l logs) (offsetMap, error) { return l.ends, nil }, nil
	case "to-current":
		return toCurrent, nil
	case "to-offset":
		return toOffset(o.toOffset), nil
	case "shift-by":
		return shiftBy(min(o.shiftBy, maxShift)), nil
	case "to-datetime":
		at, err := parseDatetime(text)
		return toTime(at), err
	default:
		ago, err := parseDuration(text)
		return toTime(time.Now().Add(-ago)), err
	}
}

func toOffset(offset int64) target {
	return func(_ context.Context, l logs) (offsetMap, error) {
		wanted := offsetMap{}
		for _, p := range l.partitions {
			wanted[p] = offset
		}
		return wanted, nil
	}
}

func toCurrent(ctx context.Context, l logs) (offsetMap, error) {
	committed, err := l.store.committed(ctx, l.group)
	return l.orEnds(committed), err
}

func shiftBy(shift int64) target {
	return func(ctx context.Context, l logs) (offsetMap, error) {
		committed, err := l.store.committed(ctx, l.group)
		if err != nil {
			return nil, err
		}
		wanted := offsetMap{}
		for _, p := range l.partitions {
			offset, found := committed[p]
			if !found {
				return nil, fmt.Errorf("group %q has no offset in %s to shift; narrow --topic, or use another kind of reset", l.group, p)
			}
			wanted[p] = min(offset, maxShift) + shift
		}
		return wanted, nil
	}
}

func toTime(at time.Time) target {
	return func(ctx context.Context, l logs) (offsetMap, error) {
		// A time before 1970 would read as one of the log's ends.
		found, err := l.listOffsets(ctx, l.partitions, max(at.UnixMilli(), 0))
		return l.orEnds(found), err
	}
}

// orEnds puts the log's end wherever there is no offset.
func (l logs) orEnds(found offsetMap) offsetMap {
	wanted := offsetMap{}
	for p, end := range l.ends {
		if offset, ok := found[p]; ok && offset >= 0 {
			end = offset
		}
		wanted[p] = end
	}
	return wanted
}

func parseDatetime(text string) (time.Time, error) {
	for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
		if at, err := time.Parse("2006-01-02T15:04:05"+zone, text); err == nil { // which takes a fraction too
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--to-datetime %q is not a time; write it as 2017-11-06T20:27:40.000 for UTC, or add a zone such as +01:00", text)
}

var isoDuration = regexp.MustCompile(`^P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$`)

// parseDuration reads ISO 8601 as Java does: in days at most, as months have no one length.
func parseDuration(text string) (time.Duration, error) {
	upper := strings.ToUpper(text)
	parts := isoDuration.FindStringSubmatch(upper)
	if parts == nil || upper == "P" || strings.HasSuffix(upper, "T") {
		return 0, fmt.Errorf("--by-duration %q is not a duration; write it as PnDTnHnMnS, such as P2D or PT30M", text)
	}
	var seconds float64
	for i, unit := range []float64{24 * 60 * 60, 60 * 60, 60, 1} {
		count, _ := strconv.ParseFloat(parts[1+i], 64) // zero if absent
		seconds += count * unit
	}
	const century = 100 * 365 * 24 * 60 * 60 // before every record, and within a Duration
	return time.Duration(min(seconds, century) * float64(time.Second)), nil
}
