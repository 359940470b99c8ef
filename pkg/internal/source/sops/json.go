package sops

import (
	"bytes"
	"encoding/json"
)

// decryptJSON reads tokens, which keeps the order of keys. With mayBeBinary, a lone "data" is a file's whole content.
func decryptJSON(text []byte, keys *Keys, mayBeBinary bool) (File, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil {
		return File{}, errNotAsWritten
	}
	var m metadata
	if json.Unmarshal(fields[metadataKey], &m) != nil {
		return File{}, errMetadata
	}
	d, err := newDecrypter(&m, keys)
	if err != nil {
		return File{}, err
	}

	var stored string
	if mayBeBinary && len(fields) == 2 && json.Unmarshal(fields["data"], &stored) == nil {
		value, err := d.value([]string{"data"}, stored)
		if err != nil {
			return File{}, err
		}
		content, _ := value.(string)
		return d.finish(Binary, []byte(content))
	}

	compact, err := d.jsonValue(nil, json.NewDecoder(bytes.NewReader(text)))
	if err != nil {
		return File{}, err
	}
	var plain bytes.Buffer
	if json.Indent(&plain, compact, "", "\t") != nil {
		return File{}, errNotAsWritten
	}
	return d.finish(JSON, append(plain.Bytes(), '\n'))
}

// jsonValue returns the next value, decrypted. It is nil for a comment, which a file that came from YAML can have.
func (d *decrypter) jsonValue(path []string, decoder *json.Decoder) ([]byte, error) {
	token, err := decoder.Token()
	if err != nil {
		return nil, errNotAsWritten
	}
	opening, nested := token.(json.Delim)
	if !nested {
		value, err := d.value(path, token)
		if _, isComment := value.(comment); isComment || err != nil {
			return nil, err
		}
		if plain, err := json.Marshal(value); err == nil {
			return plain, nil
		}
		return nil, errNotAsWritten
	}

	var members [][]byte
	for decoder.More() {
		memberPath, label := path, []byte(nil)
		if opening == '{' {
			// The text is known to be JSON.
			token, _ := decoder.Token()
			key, _ := token.(string)
			if len(path) == 0 && key == metadataKey {
				_ = decoder.Decode(new(json.RawMessage))
				continue
			}
			quoted, _ := json.Marshal(key)
			memberPath, label = append(path, key), append(quoted, ':')
		}
		value, err := d.jsonValue(memberPath, decoder)
		if err != nil {
			return nil, err
		}
		if value != nil {
			members = append(members, append(label, value...))
		}
	}
	token, _ = decoder.Token()
	closing, _ := token.(json.Delim)
	return append(append([]byte{byte(opening)}, bytes.Join(members, []byte(","))...), byte(closing)), nil
}
