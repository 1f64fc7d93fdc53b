package record

import (
	"bytes"
	"sync"

	"github.com/klauspost/compress/gzip"
)

// Pooled coders own the ends of their streams, which are cleared so that the pool holds no caller's bytes.
type (
	gzipEncoder struct {
		out    buffer
		writer *gzip.Writer
	}
	gzipDecoder struct {
		in     bytes.Reader
		reader gzip.Reader
	}
)

var (
	gzipEncoders = sync.Pool{New: func() any { return &gzipEncoder{writer: gzip.NewWriter(nil)} }}
	gzipDecoders = sync.Pool{New: func() any { return new(gzipDecoder) }}
)

func compressGzip(dst, src []byte) []byte {
	e := gzipEncoders.Get().(*gzipEncoder)
	defer gzipEncoders.Put(e)
	e.writer.Reset(&e.out)
	return e.out.encode(dst, e.writer, src)
}

func (r *room) decodeGzip(src []byte) error {
	d := gzipDecoders.Get().(*gzipDecoder)
	defer gzipDecoders.Put(d)
	d.in.Reset(src)
	defer d.in.Reset(nil)
	if err := d.reader.Reset(&d.in); err != nil {
		return err
	}
	return r.fill(&d.reader)
}
