package client

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// DeliveryOptions reads a producer's compression.type, acks and enable.idempotence.
func DeliveryOptions(properties *cli.Properties) (options []kgo.Opt, idempotent bool) {
	compression := kgo.ProducerBatchCompression(codecs[properties.Choice("compression.type", "none", "none", "gzip", "snappy", "lz4", "zstd")])
	acks := kgo.AllISRAcks()
	switch properties.Choice("acks", "all", "all", "-1", "1", "0") {
	case "1":
		acks = kgo.LeaderAck()
	case "0":
		acks = kgo.NoAck()
	}
	if !properties.Bool("enable.idempotence", acks == kgo.AllISRAcks()) {
		return []kgo.Opt{compression, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite()}, false
	}
	if acks != kgo.AllISRAcks() {
		properties.Fail(errors.New("enable.idempotence=true needs acks=all; change one of them"))
	}
	return []kgo.Opt{compression, kgo.StopProducerOnDataLossDetected()}, true
}
