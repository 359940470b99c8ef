package sops

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/ini.v1"
)

var (
	flatGroup = regexp.MustCompile(`^key_groups__list_(\d{1,3})__map_`)
	flatAge   = regexp.MustCompile(`^(.*age__list_\d+__map_)enc$`)
)

// flatMetadata reads the metadata of dotenv and INI files, in which one key spells out a whole path.
func flatMetadata(fields map[string]string) *metadata {
	m := &metadata{
		LastModified: fields["lastmodified"], MAC: fields["mac"],
		UnencryptedSuffix: fields["unencrypted_suffix"], EncryptedSuffix: fields["encrypted_suffix"],
		UnencryptedRegex: fields["unencrypted_regex"], EncryptedRegex: fields["encrypted_regex"],
		UnencryptedCommentRegex: fields["unencrypted_comment_regex"],
		EncryptedCommentRegex:   fields["encrypted_comment_regex"],
	}
	// Both are left out unless they are set. A damaged one fails the MAC.
	m.ShamirThreshold, _ = strconv.Atoi(fields["shamir_threshold"])
	m.MACOnlyEncrypted, _ = strconv.ParseBool(fields["mac_only_encrypted"])
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		entries := &m.Age
		if match := flatGroup.FindStringSubmatch(key); match != nil {
			index, _ := strconv.Atoi(match[1])
			m.KeyGroups = append(m.KeyGroups, make([]keyGroup, max(index+1-len(m.KeyGroups), 0))...)
			entries = &m.KeyGroups[index].Age
		}
		if match := flatAge.FindStringSubmatch(key); match != nil {
			enc := strings.ReplaceAll(fields[key], `\n`, "\n")
			*entries = append(*entries, ageEntry{Recipient: fields[match[1]+"recipient"], Enc: enc})
		}
	}
	return m
}

func decryptDotenv(text []byte, keys *Keys) (File, error) {
	var lines []string
	fields := map[string]string{}
	for line := range strings.SplitSeq(string(text), "\n") {
		if field, isMetadata := strings.CutPrefix(line, metadataKey+"_"); isMetadata {
			key, value, _ := strings.Cut(field, "=")
			fields[key] = value
		} else if line != "" {
			lines = append(lines, line)
		}
	}
	d, err := newDecrypter(flatMetadata(fields), keys)
	if err != nil {
		return File{}, err
	}
	var plain bytes.Buffer
	for _, line := range lines {
		if stored, isComment := strings.CutPrefix(line, "#"); isComment {
			fmt.Fprintf(&plain, "#%s\n", d.comment(nil, stored))
			continue
		}
		key, stored, isPair := strings.Cut(line, "=")
		if !isPair {
			return File{}, errNotAsWritten
		}
		value, err := d.value([]string{key}, strings.ReplaceAll(stored, `\n`, "\n"))
		if err != nil {
			return File{}, err
		}
		fmt.Fprintf(&plain, "%s=%s\n", key, strings.ReplaceAll(fmt.Sprint(value), "\n", `\n`))
	}
	return d.finish(Dotenv, plain.Bytes())
}

// decryptINI uses the library that SOPS does, since no two agree on quotes and comments.
func decryptINI(text []byte, keys *Keys) (File, error) {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNonUniqueSections: true}, text)
	if err != nil {
		return File{}, errNotAsWritten
	}
	d, err := newDecrypter(flatMetadata(file.Section(metadataKey).KeysHash()), keys)
	if err != nil {
		return File{}, err
	}
	file.DeleteSection(metadataKey)
	for _, section := range file.Sections() {
		path := []string{section.Name()}
		section.Comment = d.comment(path, strings.TrimLeft(section.Comment, "; "))
		for _, key := range section.Keys() {
			value, err := d.value(append(path, key.Name()), key.Value())
			if err != nil {
				return File{}, err
			}
			key.SetValue(fmt.Sprint(value))
			key.Comment = d.comment(path, strings.TrimLeft(key.Comment, "; "))
		}
	}
	var plain bytes.Buffer
	if _, err := file.WriteTo(&plain); err != nil {
		return File{}, errNotAsWritten
	}
	return d.finish(INI, plain.Bytes())
}
