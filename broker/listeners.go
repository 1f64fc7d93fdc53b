package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"gregor/conf"
	"gregor/zkclient"
)

// dyingPatience is how long a process that was just killed may still hold its locks and ports.
const dyingPatience = time.Second

// outlastDying calls take again for a short while if it fails with busy, so that a start straight after kill -9 works.
func outlastDying(ctx context.Context, busy error, take func() error) error {
	for deadline := time.Now().Add(dyingPatience); ; {
		err := take()
		if !errors.Is(err, busy) || time.Now().After(deadline) || !pause(ctx, dyingPatience/100) {
			return err
		}
	}
}

// pause reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

type listener struct {
	name string
	net.Listener
}

// listen binds the listeners, and fills in the ports and host names that the settings leave open.
func (b *Broker) listen() error {
	for i := range b.settings.Listeners {
		wanted := &b.settings.Listeners[i]
		var bound net.Listener
		err := outlastDying(b.life, syscall.EADDRINUSE, func() (err error) {
			bound, err = b.options.Listen("tcp", wanted.Address())
			return err
		})
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("cannot listen on %v, as the port is taken: stop the program that has it, or change listeners", wanted)
		} else if err != nil {
			return fmt.Errorf("cannot listen on %v (%w): set listeners to an address of this machine", wanted, err)
		}
		wanted.Port = bound.Addr().(*net.TCPAddr).Port
		b.listeners = append(b.listeners, listener{wanted.Name, bound})
	}
	for i := range b.settings.AdvertisedListeners {
		advertised := &b.settings.AdvertisedListeners[i]
		if advertised.Port == 0 {
			advertised.Port = b.bound(advertised.Name).Port
		}
		if advertised.Host == "" {
			var err error
			if advertised.Host, err = os.Hostname(); err != nil {
				return fmt.Errorf("cannot find this machine's host name (%w): set advertised.listeners", err)
			}
		}
	}
	return nil
}

func (b *Broker) bound(name string) *net.TCPAddr {
	i := slices.IndexFunc(b.listeners, func(l listener) bool { return l.name == name })
	return b.listeners[i].Addr().(*net.TCPAddr)
}

// interBrokerListener returns it as it is advertised.
func (b *Broker) interBrokerListener() conf.Listener {
	all := b.settings.AdvertisedListeners
	return all[slices.IndexFunc(all, func(l conf.Listener) bool { return l.Name == b.settings.InterBrokerListener })]
}

func (b *Broker) describeListeners() string {
	var all []string
	for _, l := range b.settings.AdvertisedListeners {
		all = append(all, l.String())
	}
	return strings.Join(all, ",")
}

func endpointOf(l conf.Listener) zkclient.Endpoint {
	return zkclient.Endpoint{Listener: l.Name, SecurityProtocol: l.Protocol, Host: l.Host, Port: int32(l.Port)}
}

// LiveBrokers returns the ids of the brokers that this one knows to be live, in rising order.
func (b *Broker) LiveBrokers() (ids []int32) {
	for _, live := range b.metadata.Cluster().Brokers {
		ids = append(ids, live.ID)
	}
	return ids
}
