package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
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
	if len(o.drills) > 0 || slices.ContainsFunc(o.rows, func(r row) bool { return r.replicas > 1 }) {
		if f.newest, err = newKafka(ctx, releases[0], progress); err != nil {
			return f, fmt.Errorf("%w; clusters run on its ZooKeeper, so install it, or choose rows of one broker with -rows", err)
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
	c := &cluster{product: p, size: size, zooKeeperOf: f.newest, dir: filepath.Join(f.scratch, "gregor-cluster")}
	if k, ok := p.(*kafka); ok {
		c.zooKeeperOf, c.dir = k, filepath.Join(f.scratch, "kafka-"+k.release.version)
	}
	return c
}

// contenders returns each product as so many brokers, ready to start.
func (f field) contenders(size int) (contenders []contender) {
	for _, p := range f.products() {
		c := f.cluster(p, size)
		c.steadySessions = true
		contenders = append(contenders, c)
	}
	if size == 1 {
		contenders[0] = f.gregor
	}
	return contenders
}
