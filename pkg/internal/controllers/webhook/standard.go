package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxSignatureAge keeps a recorded delivery from being sent again later.
const maxSignatureAge = 5 * time.Minute

// verifyStandard checks a signature of the Standard Webhooks form, which GitLab makes with a signing token.
func verifyStandard(header http.Header, body []byte, secret string, now time.Time) error {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) == 0 {
		return errSignature
	}
	timestamp := header.Get("Webhook-Timestamp")
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header.Get("Webhook-Id") + "." + timestamp + "."))
	mac.Write(body)
	want := []byte("v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	for signature := range strings.FieldsSeq(header.Get("Webhook-Signature")) {
		if !hmac.Equal([]byte(signature), want) {
			continue
		}
		seconds, err := strconv.ParseInt(timestamp, 10, 64)
		if err != nil || now.Sub(time.Unix(seconds, 0)).Abs() > maxSignatureAge {
			return fmt.Errorf("it was signed more than %s from now: check both clocks", maxSignatureAge)
		}
		return nil
	}
	return errSignature
}
