package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const commandsIntro = `# Commands and flags

This page has the same text as each command's help.
[Previews](inputs.md#previews) explains how to read what the commands print.

| Command | Purpose |
|---|---|
`

func commandsPage(root *cobra.Command) string {
	var index, sections strings.Builder
	for _, command := range root.Commands() {
		if command.Hidden {
			continue
		}
		index.WriteString(row(fmt.Sprintf("[%s](#drover-%s)", code(command.Name()), command.Name()), command.Short))
		sections.WriteString(commandSection(command))
	}
	return commandsIntro + index.String() + sections.String()
}

func commandSection(command *cobra.Command) string {
	section := fmt.Sprintf("\n## %s\n\n%s\n", command.CommandPath(), code(command.UseLine()))
	if command.Long != "" {
		section += "\n" + markup.Replace(command.Long) + "\n"
	}
	if command.Example != "" {
		unindented := strings.ReplaceAll("\n"+command.Example, "\n  ", "\n")
		section += "\n```sh" + unindented + "\n```\n"
	}
	if command.HasAvailableFlags() {
		section += "\n| Flag | Default | Meaning |\n|---|---|---|\n"
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			section += flagRow(flag)
		}
	})
	return section
}

func flagRow(flag *pflag.Flag) string {
	names := []string{"--" + flag.Name}
	if flag.Shorthand != "" {
		names = append(names, "-"+flag.Shorthand)
	}
	value := strings.Trim(flag.DefValue, "[]")
	// A default that the usage text describes may come from the environment of whoever runs this program.
	if value == "" || value == "false" || strings.Contains(flag.Usage, "(default: ") {
		return row(code(names...), "", flag.Usage)
	}
	return row(code(names...), code(value), flag.Usage)
}
