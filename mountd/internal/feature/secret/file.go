package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"harness/fs"
	"harness/fs/atomicfile"
)

// format is authenticated with the contents, so no other version is misread.
const format = "harness vault 1"

// A sealedFile holds the vault's contents as JSON under AES-256-GCM.
type sealedFile struct {
	path   string
	cipher cipher.AEAD
}

// openSealed reads the key file: the cipher's key, then that of placeholders.
func openSealed(dir string) (file sealedFile, placeholderKey []byte, err error) {
	const keySize = 32
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return file, nil, err
	}
	file.path = filepath.Join(dir, "vault")
	keyPath := filepath.Join(dir, "key")
	keys, err := os.ReadFile(keyPath)
	if errors.Is(err, os.ErrNotExist) {
		if _, err := os.Stat(file.path); err == nil {
			return file, nil, unreadable(dir, "its key is missing")
		}
		keys = make([]byte, 2*keySize)
		_, _ = rand.Read(keys)
		err = atomicfile.Write(keyPath, keys)
	}
	if err != nil {
		return file, nil, err
	}
	if len(keys) != 2*keySize {
		return file, nil, unreadable(dir, "its key is damaged")
	}
	block, err := aes.NewCipher(keys[:keySize])
	if err == nil {
		file.cipher, err = cipher.NewGCMWithRandomNonce(block)
	}
	return file, keys[keySize:], err
}

func unreadable(dir, why string) error {
	return fs.Errorf(syscall.EIO, "the secrets in %s cannot be read: %s; restore that folder, or remove it and set them again", dir, why)
}

// load returns nil if nothing was saved yet.
func (f sealedFile) load() (*contents, error) {
	sealed, err := os.ReadFile(f.path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored contents
	plain, err := f.cipher.Open(nil, nil, sealed, []byte(format))
	if err != nil || json.Unmarshal(plain, &stored) != nil {
		return nil, unreadable(filepath.Dir(f.path), "the vault is damaged, or the key is another's")
	}
	return &stored, nil
}

func (f sealedFile) save(stored *contents) error {
	plain, err := json.Marshal(stored)
	if err == nil {
		err = atomicfile.Write(f.path, f.cipher.Seal(nil, nil, plain, []byte(format)))
	}
	if err != nil {
		return fs.Errorf(fs.Errno(err), "cannot store the secrets: %w", err)
	}
	return nil
}
