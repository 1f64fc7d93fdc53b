package protocol

// gatherer copies bytes and file ranges into one buffer, which it takes when it
// first needs it and writes out whenever it is full.
type gatherer struct {
	*Writer
	size   int
	buffer *[]byte
	used   int
}

func (g *gatherer) add(head []byte, r FileRange) error {
	if g.buffer == nil {
		g.buffer = GetBuffer(g.size)
	}
	for len(head) > 0 || r.Length > 0 {
		if g.used == len(*g.buffer) {
			if err := g.write(*g.buffer); err != nil {
				return err
			}
			g.used = 0
		}
		room := (*g.buffer)[g.used:]
		if len(head) > 0 {
			n := copy(room, head)
			g.used, head = g.used+n, head[n:]
			continue
		}
		n := min(len(room), r.Length)
		if _, err := r.File.ReadAt(room[:n], r.Position); err != nil {
			return err
		}
		g.used, r.Position, r.Length = g.used+n, r.Position+int64(n), r.Length-n
	}
	return nil
}

// endWith returns what is gathered and unsent, followed by tail, for the caller to send at once.
func (g *gatherer) endWith(tail []byte) ([]byte, error) {
	if g.used == 0 {
		return tail, nil
	}
	err := g.add(tail, FileRange{})
	unsent := (*g.buffer)[:g.used]
	g.used = 0
	return unsent, err
}

func (g *gatherer) close() {
	if g.buffer != nil {
		PutBuffer(g.buffer)
	}
}
