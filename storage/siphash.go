package storage

import (
	"encoding/binary"
	"math/bits"
)

// sipHash returns the 128-bit SipHash-2-4 of message. Without the secret, nobody can choose two messages that collide.
func sipHash(secret [2]uint64, message []byte) (low, high uint64) {
	v0, v1 := secret[0]^0x736f6d6570736575, secret[1]^0x646f72616e646f6d^0xee
	v2, v3 := secret[0]^0x6c7967656e657261, secret[1]^0x7465646279746573
	last := uint64(len(message)) << 56
	for ; len(message) >= 8; message = message[8:] {
		word := binary.LittleEndian.Uint64(message)
		v0, v1, v2, v3 = sipRound(sipRound(v0, v1, v2, v3^word))
		v0 ^= word
	}
	for i, b := range message {
		last |= uint64(b) << (8 * i)
	}
	v0, v1, v2, v3 = sipRound(sipRound(v0, v1, v2, v3^last))
	v0, v1, v2, v3 = sipRound(sipRound(sipRound(sipRound(v0^last, v1, v2^0xee, v3))))
	low = v0 ^ v1 ^ v2 ^ v3
	v0, v1, v2, v3 = sipRound(sipRound(sipRound(sipRound(v0, v1^0xdd, v2, v3))))
	return low, v0 ^ v1 ^ v2 ^ v3
}

func sipRound(v0, v1, v2, v3 uint64) (_, _, _, _ uint64) {
	v0, v2 = v0+v1, v2+v3
	v1, v3 = bits.RotateLeft64(v1, 13)^v0, bits.RotateLeft64(v3, 16)^v2
	v0, v2 = bits.RotateLeft64(v0, 32)+v3, v2+v1
	return v0, bits.RotateLeft64(v1, 17) ^ v2, bits.RotateLeft64(v2, 32), bits.RotateLeft64(v3, 21) ^ v0
}
