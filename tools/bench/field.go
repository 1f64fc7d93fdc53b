package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gregor/tools/apache"
)

// A field is the products that are measured, and what it takes to run them.
type field struct {
	gregor *gregor
	peers  []*kafka
	// newest lends its ZooKeeper to Gregor's clusters.
	newest  *kafka
	scratch string
}

func newField(ctx context.Context, o options, scratch string, progress io.Writer) (f field, err error) {
	f.scratch = scratch
	if f.gregor, err = newGregor(o.gregor, filepath.Join(scratch, "gregor")); err != nil {
		return f, err
	}
	for _, r := range o.peers {
		k, err := newKafka(ctx, r, progress)
		if err != nil {
			return f, fmt.Errorf("%w; install it, or pass -peers= for Gregor alone", err)
		}
		f.peers = append(f.peers, k)
	}
	if len(o.drills)+len(o.commands) > 0 || slices.ContainsFunc(o.rows, func(r row) bool { return r.setup != alone }) {
		if f.newest, err = newKafka(ctx, apache.Releases[0], progress); err != nil {
			return f, fmt.Errorf("%w; clusters run on its ZooKeeper, so install it, or choose the produce and fetch rows with -rows", err)
		}
	}
	return f, nil
}

func (f field) products() []product {
	products := []product{f.gregor}
	for _, k := range f.peers {
		products = append(products, k)
	}
	return products
}

func (f field) cluster(p product, size int) *cluster {
	c := &cluster{product: p, size: size, zooKeeperOf: f.newest, dir: filepath.Join(f.scratch, "cluster-"+strings.NewReplacer(" ", "-", ",", "").Replace(p.name()))}
	if k, ok := p.(*kafka); ok {
		c.zooKeeperOf = k
	}
	return c
}

// contenders returns each product as a setup has it, ready to start.
func (f field) contenders(s *setup) (contenders []contender) {
	products := f.products()
	if s.settings != nil {
		products = []product{f.gregor.with(f.gregor.name(), merge(s.settings, pageCacheOnly))}
		for _, k := range f.peers {
			products = append(products, k.with(s.settings))
		}
	}
	if s.alsoSyncing {
		products = append(products, f.gregor.with(syncingGregor, s.settings))
	}
	for _, p := range products {
		c := f.cluster(p, s.brokers)
		c.steadySessions = true
		contenders = append(contenders, c)
	}
	if s == alone {
		contenders[0] = f.gregor
	}
	return contenders
}
