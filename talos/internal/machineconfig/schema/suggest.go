package schema

import (
	"strings"
	"sync"

	"github.com/agext/levenshtein"
)

// Nearest returns the name that is most like word, and whether it is close enough to be a slip.
func Nearest(word string, names []string) (nearest string, slip bool) {
	const longest = 80
	word = strings.ToLower(word[:min(len(word), longest)])
	best := 0
	for _, name := range names {
		if distance := levenshtein.Distance(word, strings.ToLower(name), nil); nearest == "" || distance < best {
			nearest, best = name, distance
		}
	}
	return nearest, nearest != "" && best <= max(min(2, len(word)/2), len(word)/3)
}

// advise continues the message about a key that t does not have: with a near name, or the place where the key belongs.
func (t *Type) advise(key string) string {
	names := make([]string, len(t.Fields))
	for i, field := range t.Fields {
		names[i] = field.Name
	}
	nearest, slip := Nearest(key, names)
	if slip {
		return "; did you mean " + nearest + "?"
	}
	advice := ""
	if nearest != "" {
		advice = "; the nearest known key here is " + nearest
	}
	if places := placesOf(key); len(places) > 0 {
		advice += "; Talos has this key at " + strings.Join(places, ", ")
	}
	return advice
}

// placesOf lists the shallowest few paths, in any document, that end in key.
func placesOf(key string) []string {
	const enough = 3
	type place struct {
		t    *Type
		path Path
	}
	queue := []place{{Main(), ""}}
	for _, kind := range Kinds {
		queue = append(queue, place{ForKind(kind), Path(kind)})
	}
	var found []string
	for ; len(queue) > 0 && len(found) < enough; queue = queue[1:] {
		at := queue[0]
		switch at.t.Shape {
		case List:
			queue = append(queue, place{at.t.Elem, at.path + "[]"})
		case Map:
			queue = append(queue, place{at.t.Elem, at.path + ".*"})
		}
		for _, field := range at.t.Fields {
			if field.Name == key {
				found = append(found, string(at.path.Key(key)))
			}
			queue = append(queue, place{field.Type, at.path.Key(field.Name)})
		}
	}
	return found
}

// IsFieldName reports whether any document has a key of this name.
func IsFieldName(word string) bool { return fieldNames()[word] }

var fieldNames = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	var collect func(*Type)
	collect = func(t *Type) {
		if t.Elem != nil {
			collect(t.Elem)
		}
		for _, field := range t.Fields {
			names[field.Name] = true
			collect(field.Type)
		}
	}
	collect(Main())
	for _, kind := range Kinds {
		collect(ForKind(kind))
	}
	return names
})
