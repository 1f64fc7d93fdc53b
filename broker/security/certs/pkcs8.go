package certs

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"

	"gregor/conf"
)

var (
	oidPBES2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	// oidSHA1TripleDES is openssl's -v1 PBE-SHA1-3DES. Kafka cannot read PBES2 keys, so its users have these.
	oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}
)

// decryptKey opens an encrypted PKCS #8 key.
func decryptKey(der []byte, password conf.Password) (key crypto.PrivateKey, err error) {
	var encrypted struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if _, err := asn1.Unmarshal(der, &encrypted); err != nil {
		return nil, errUnreadableKey
	}
	switch scheme := encrypted.Scheme; {
	case scheme.Algorithm.Equal(oidPBES2):
		key, _, err = pkcs8.ParsePrivateKey(der, []byte(password.Value))
	case scheme.Algorithm.Equal(oidSHA1TripleDES):
		key, err = decryptTripleDES(scheme.Parameters.FullBytes, encrypted.Data, password.Value)
	default:
		return nil, errors.New("its key is encrypted with an obsolete cipher; encrypt it again with openssl pkcs8 -topk8")
	}
	if err != nil {
		return nil, wrongPassword("its key", password)
	}
	return key, nil
}

// decryptTripleDES is here because the libraries have this scheme only inside PKCS12 files.
func decryptTripleDES(parameters, data []byte, password string) (crypto.PrivateKey, error) {
	var kdf pkcs12KDF
	if _, err := asn1.Unmarshal(parameters, &kdf); err != nil || len(kdf.Salt) == 0 || len(data)%des.BlockSize != 0 {
		return nil, errDamaged
	}
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(kdf.derive(forKey, password, 3*des.BlockSize))
	if err != nil {
		return nil, err
	}
	cipher.NewCBCDecrypter(block, kdf.derive(forIV, password, des.BlockSize)).CryptBlocks(data, data)
	return x509.ParsePKCS8PrivateKey(data) // which ignores the padding
}

// pkcs12KDF is the key derivation of RFC 7292, appendix B.2, with SHA-1.
type pkcs12KDF struct {
	Salt       []byte
	Iterations int
}

func (k pkcs12KDF) derive(purpose byte, password string, size int) (derived []byte) {
	fillBlocks := func(b []byte) []byte {
		length := (len(b) + sha1.BlockSize - 1) / sha1.BlockSize * sha1.BlockSize
		return bytes.Repeat(b, length/len(b)+1)[:length]
	}
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fillBlocks([]byte{purpose}), fillBlocks(k.Salt), fillBlocks(wide))
	for len(derived) < size {
		sum := sha1.Sum(input)
		for range k.Iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		derived = append(derived, sum[:]...)
		addend := fillBlocks(sum[:])
		for block := range slices.Chunk(input[sha1.BlockSize:], sha1.BlockSize) {
			carry := 1
			for i := range slices.Backward(block) {
				carry += int(block[i]) + int(addend[i])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
