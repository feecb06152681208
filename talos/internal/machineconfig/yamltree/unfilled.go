package yamltree

import (
	"errors"
	"regexp"
	"strings"
)

// PlaceholderAdvice is the hint for a text of which HasPlaceholder is true.
const PlaceholderAdvice = "an unrendered ${…} template placeholder; read the file with templatefile(), not with file() or @"

const (
	decryptAdvice = "decrypt it first, or take the text from a data source that does"
	rawAdvice     = "save an output with `terraform output -raw NAME`"
)

var (
	// placeholderPattern finds the syntax of templatefile(), envsubst, Go templates and Jinja.
	placeholderPattern = regexp.MustCompile(`[$%]\{|\$%7B|\{\{.*\}\}|\{%.*%\}|^\$[A-Z_][A-Z0-9_]*$`)
	// referencePattern finds what 1Password, vals and the like replace with a secret, and what people write in its place.
	referencePattern = regexp.MustCompile(`^((op|bws|ak|vault|doppler|infisical|ref\+\w+)://.*|<[^<>]+>|(?i:(change|replace)[-_]?me|redacted))$`)
	encryptedPattern = regexp.MustCompile(`^\s*(-----BEGIN (AGE ENCRYPTED FILE|PGP MESSAGE)-----|age-encryption\.org/|\$ANSIBLE_VAULT;|\x00GITCRYPT)`)
	outputPattern    = regexp.MustCompile(`^\s*([\w-]+ += )?(<<-?EOT|<sensitive>|\(sensitive value\))`)
)

// HasPlaceholder reports whether text holds template syntax that nothing rendered.
func HasPlaceholder(text string) bool {
	return strings.ContainsAny(text, "${") && placeholderPattern.MatchString(text)
}

// IsEncrypted reports whether a value is one that SOPS wrote.
func IsEncrypted(text string) bool { return strings.HasPrefix(text, "ENC[AES256_GCM,") }

// Unfilled says what stands in the place of a secret or of a typed value, with the fix. It reads well after "holds",
// and is "" for what may be the value itself.
func Unfilled(text string) string {
	switch {
	case IsEncrypted(text):
		return "a value that SOPS has encrypted; " + decryptAdvice
	case HasPlaceholder(text):
		return PlaceholderAdvice
	case referencePattern.MatchString(text):
		return "a placeholder, or a reference to a secret store; fill in the value itself first"
	default:
		return ""
	}
}

// checkWrapping is for a whole file.
func checkWrapping(text string) error {
	switch {
	case encryptedPattern.MatchString(text):
		return errors.New("is still encrypted; " + decryptAdvice)
	case outputPattern.MatchString(text):
		return errors.New("is a Terraform output as it is shown to people; " + rawAdvice)
	default:
		return nil
	}
}

// CheckDecoded names the cause of a user's document that reads as YAML, and is not yet what it stands for.
func CheckDecoded(root *Node) error {
	switch {
	case root.Get("sops", "mac") != nil:
		return errors.New("is still encrypted with SOPS; " + decryptAdvice)
	case root.Is(String) && (strings.Contains(root.Text, ": ") || strings.Contains(root.Text, ":\n") || strings.Contains(root.Text, `":`)):
		return errors.New("is a quoted string; text that is already YAML or JSON needs no yamlencode() or jsonencode(), and you can " + rawAdvice)
	case root.Is(String) && HasPlaceholder(root.Text):
		return errors.New("holds only " + PlaceholderAdvice)
	default:
		return nil
	}
}
