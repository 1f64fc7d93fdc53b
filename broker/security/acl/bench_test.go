package acl

import (
	"fmt"
	"runtime"
	"testing"

	"gregor/broker/security"
	"gregor/zkclient/zktest"
)

// many gives each resource three ACLs, and makes every tenth a prefix.
func many(resources int) (bindings []Binding) {
	for i := range resources {
		name := fmt.Sprintf("team-%d.events-%d", i%1000, i)
		if i%10 == 0 {
			name += "..."
		}
		bindings = append(bindings, onTopics(fmt.Sprintf("allow User:r%d * Read %s; allow User:w%[1]d * Write %[2]s; deny User:* 192.0.2.7 All %[2]s", i%1000, name))...)
	}
	return bindings
}

func BenchmarkIndex(b *testing.B) {
	for _, resources := range []int{100, 10_000, 100_000} {
		bindings := many(resources)
		a, one := loaded(false, bindings), bindings[len(bindings)-2]
		client := security.Client{Principal: security.Principal(one.Principal), Host: aliceHost}
		b.Run(fmt.Sprint("check/", resources), func(b *testing.B) {
			for b.Loop() {
				a.Allows(client, write, topic, one.Name)
			}
		})
		b.Run(fmt.Sprint("check-any/", resources), func(b *testing.B) {
			for b.Loop() {
				a.AllowsAny(client, write, topic)
			}
		})
		b.Run(fmt.Sprint("change/", resources), func(b *testing.B) {
			b.ReportAllocs()
			x, update := a.current.Load(), updateOf(onTopics("allow User:new * Write "+one.Name), one.Resource)
			for b.Loop() {
				x.updated(update)
			}
		})
	}
}

func BenchmarkZooKeeper(b *testing.B) {
	for _, resources := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(resources), func(b *testing.B) {
			session, ctx := connect(b, zktest.Embedded(b)), b.Context()
			writer, _ := unloaded(false)
			must(b, writer.Create(ctx, session, many(resources))...)
			must(b, writer.feed.Purge(ctx), writer.feed.Purge(ctx), writer.CatchUp(ctx, session))
			b.Run("load", func(b *testing.B) {
				var a *Authorizer
				before := liveBytes()
				for b.Loop() {
					a, _ = unloaded(false)
					must(b, a.CatchUp(ctx, session))
				}
				b.ReportMetric((liveBytes()-before)/1e6, "MB-held")
				runtime.KeepAlive(a)
			})
			b.Run("create", func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					must(b, writer.Create(ctx, session, onTopics(fmt.Sprint("allow User:new * Read new-", i)))...)
				}
			})
		})
	}
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
