package signature

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"slices"

	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"golang.org/x/crypto/ssh"
)

const (
	beginOpenPGP = "-----BEGIN PGP SIGNATURE-----"
	beginSSH     = "-----BEGIN SSH SIGNATURE-----"
	beginX509    = "-----BEGIN SIGNED MESSAGE-----"
)

// Commit checks a commit object, as Git stores it. It works on the bytes: go-git would check what it encodes anew.
func (k *Keys) Commit(object []byte) error {
	var message, signature []byte
	inHeaders, inSignature := true, false
	for line := range bytes.Lines(object) {
		first, starts := bytes.CutPrefix(line, []byte("gpgsig "))
		switch {
		case inHeaders && starts:
			signature, inSignature = append(signature, first...), true
		case inSignature && line[0] == ' ':
			signature = append(signature, line[1:]...)
		default:
			message, inSignature = append(message, line...), false
			inHeaders = inHeaders && line[0] != '\n'
		}
	}
	if signature == nil {
		return Unsigned("give it a signature with git commit -S, or deploy a signed tag of it")
	}
	return k.checkGit(message, signature)
}

// Tag checks that a tag object, as Git stores it, is a signed tag of that name for that commit.
func (k *Keys) Tag(object []byte, name, commit string) error {
	start := 0
	for _, begin := range []string{beginOpenPGP, beginSSH, beginX509} {
		start = max(start, bytes.LastIndex(object, []byte("\n"+begin))+1)
	}
	if start == 0 {
		return Unsigned("give it a signature with git tag -s")
	}
	if err := k.checkGit(object[:start], object[start:]); err != nil {
		return err
	}
	// Without the name, any tag that was ever signed could be served as this one.
	if !bytes.HasPrefix(object[:start], []byte("object "+commit+"\ntype commit\ntag "+name+"\n")) {
		return Wrong("its signature is for a tag of another name, or of something other than this commit")
	}
	return nil
}

func (k *Keys) checkGit(message, signature []byte) error {
	switch {
	case bytes.HasPrefix(signature, []byte(beginSSH)):
		return k.checkSSH(message, signature)
	case bytes.HasPrefix(signature, []byte(beginX509)):
		return Wrong("its signature is X.509, as keyless ones are, which is unsupported: sign with OpenPGP or SSH")
	}
	block, err := armor.Decode(bytes.NewReader(signature))
	if err != nil {
		return Wrong("its signature is neither OpenPGP nor SSH")
	}
	return k.checkOpenPGP(message, block.Body)
}

// checkSSH follows OpenSSH's PROTOCOL.sshsig.
func (k *Keys) checkSSH(message, armored []byte) error {
	const magic = "SSHSIG"
	var envelope struct {
		Version                   uint32
		Key                       []byte
		Namespace, Reserved, Hash string
		Signature                 []byte
	}
	var signature ssh.Signature
	block, _ := pem.Decode(armored)
	if block == nil || !bytes.HasPrefix(block.Bytes, []byte(magic)) ||
		ssh.Unmarshal(block.Bytes[len(magic):], &envelope) != nil || envelope.Version != 1 ||
		ssh.Unmarshal(envelope.Signature, &signature) != nil {
		return Wrong("its SSH signature is malformed")
	}
	signer, err := ssh.ParsePublicKey(envelope.Key)
	if err != nil {
		return Wrong("its SSH signature is made with an unknown kind of key")
	}
	if certificate, ok := signer.(*ssh.Certificate); ok {
		signer = certificate.Key
	}
	ring, err := k.parse()
	if err != nil {
		return err
	}
	isSigner := func(key ssh.PublicKey) bool { return bytes.Equal(key.Marshal(), signer.Marshal()) }
	if !slices.ContainsFunc(ring.ssh, isSigner) {
		return Wrong("no key in Secret %q made its SSH signature, which is by %s",
			k.secret, ssh.FingerprintSHA256(signer))
	}

	sum256, sum512 := sha256.Sum256(message), sha512.Sum512(message)
	sum := map[string][]byte{"sha256": sum256[:], "sha512": sum512[:]}[envelope.Hash]
	// The namespace is ours to say, so that what the key has signed for another purpose does not count.
	signed := append([]byte(magic), ssh.Marshal(struct {
		Namespace, Reserved, Hash string
		Sum                       []byte
	}{"git", "", envelope.Hash, sum})...)
	// The format ssh-rsa uses SHA-1, which the protocol forbids.
	if sum == nil || signature.Format == ssh.KeyAlgoRSA || signer.Verify(signed, &signature) != nil {
		return Wrong("its SSH signature does not match its content")
	}
	return nil
}
