package naming

// HistoryIndex names the Secret that lists the entries of an object's history.
func HistoryIndex(kind, name string) string { return purposed("history", name, kind, name) }

// HistorySnapshot names the Secret that holds one version of a Bundle. The digest is keyed for each history.
func HistorySnapshot(digest string) string { return "history-entry-" + digest }
