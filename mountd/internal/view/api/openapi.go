package api

import (
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"harness/mountd/wire"
)

// These are the parts of OpenAPI 3.0 that the document uses.
type (
	document struct {
		OpenAPI    string                          `json:"openapi"`
		Info       map[string]string               `json:"info"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	components struct {
		Schemas         map[string]schema            `json:"schemas"`
		SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	}
	operation struct {
		Summary     string                `json:"summary"`
		Security    []map[string][]string `json:"security"`
		Parameters  []documentedParameter `json:"parameters,omitempty"`
		RequestBody *payload              `json:"requestBody,omitempty"`
		Responses   map[string]payload    `json:"responses"`
	}
	documentedParameter struct {
		Name        string `json:"name"`
		In          string `json:"in"`
		Description string `json:"description,omitempty"`
		Required    bool   `json:"required"`
		Schema      schema `json:"schema"`
	}
	payload struct {
		Description string           `json:"description,omitempty"`
		Content     map[string]media `json:"content,omitempty"`
	}
	media struct {
		Schema schema `json:"schema"`
	}
	schema struct {
		Ref        string            `json:"$ref,omitempty"`
		Type       string            `json:"type,omitempty"`
		Format     string            `json:"format,omitempty"`
		Items      *schema           `json:"items,omitempty"`
		OneOf      []schema          `json:"oneOf,omitempty"`
		Properties map[string]schema `json:"properties,omitempty"`
		Values     *schema           `json:"additionalProperties,omitempty"`
		Required   []string          `json:"required,omitempty"`
	}
)

func serveOpenAPI(q *request) error {
	sendJSON(q.w, http.StatusOK, describeAPI(q.Host.Version))
	return nil
}

func describeAPI(version string) document {
	d := document{OpenAPI: "3.0.3", Info: map[string]string{"title": "harness", "version": version},
		Paths: map[string]map[string]operation{}, Components: components{Schemas: map[string]schema{},
			SecuritySchemes: map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}}}}
	for _, t := range routes() {
		method, path, _ := strings.Cut(strings.ReplaceAll(t.pattern, "...", ""), " ")
		if d.Paths[path] == nil {
			d.Paths[path] = map[string]operation{}
		}
		d.Paths[path][strings.ToLower(method)] = d.Components.operation(t, path)
	}
	return d
}

func (c components) operation(t route, path string) operation {
	text := schema{Type: "string"}
	o := operation{Summary: t.summary, Security: []map[string][]string{}, Responses: map[string]payload{
		strconv.Itoa(t.status): {Description: http.StatusText(t.status), Content: c.content(t.out, t.download)},
		"default":              {Description: "A refusal", Content: c.content(reflect.TypeFor[wire.Error](), "")}}}
	if t.audience == callers {
		o.Security = append(o.Security, map[string][]string{"token": {}})
	}
	for _, wildcard := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(path, -1) {
		o.Parameters = append(o.Parameters, documentedParameter{Name: wildcard[1], In: "path", Required: true, Schema: text})
	}
	for _, p := range t.query {
		o.Parameters = append(o.Parameters, documentedParameter{Name: p.name, In: "query", Description: p.about, Schema: text})
	}
	if strings.HasSuffix(path, "/files/{path}") {
		for _, name := range []string{"If-Match", "If-None-Match"} {
			o.Parameters = append(o.Parameters, documentedParameter{Name: name, In: "header", Description: "an ETag, or *", Schema: text})
		}
	}
	if content := c.content(t.in, t.upload); content != nil {
		o.RequestBody = &payload{Content: content}
	}
	return o
}

func (c components) content(body reflect.Type, mediaType string) map[string]media {
	switch {
	case body != nil:
		return map[string]media{"application/json": {c.schema(body)}}
	case mediaType != "":
		return map[string]media{mediaType: {schema{Type: "string", Format: "binary"}}}
	}
	return nil
}

func (c components) schema(t reflect.Type) schema {
	text := schema{Type: "string"}
	switch t {
	case reflect.TypeFor[time.Time]():
		return schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[[]byte]():
		return schema{Type: "string", Format: "byte"}
	case reflect.TypeFor[wire.Command](), reflect.TypeFor[wire.Values]():
		return schema{OneOf: []schema{text, {Type: "array", Items: &text}}}
	case reflect.TypeFor[wire.Guards]():
		return schema{OneOf: []schema{{Type: "boolean"}, {Type: "array", Items: &text}}}
	case reflect.TypeFor[wire.ByteSize]():
		return schema{OneOf: []schema{text, {Type: "integer"}}}
	}
	switch t.Kind() {
	case reflect.Float64:
		return schema{Type: "number"}
	case reflect.String:
		return text
	case reflect.Bool:
		return schema{Type: "boolean"}
	case reflect.Int, reflect.Int32, reflect.Int64:
		return schema{Type: "integer", Format: "int" + strconv.Itoa(t.Bits())}
	case reflect.Pointer:
		return c.schema(t.Elem())
	case reflect.Slice:
		return schema{Type: "array", Items: new(c.schema(t.Elem()))}
	case reflect.Map:
		return schema{Type: "object", Values: new(c.schema(t.Elem()))}
	}
	object := schema{Type: "object", Properties: map[string]schema{}}
	for _, field := range jsonFields(t) {
		name, optional := jsonName(field)
		if object.Properties[name] = c.schema(field.Type); !optional {
			object.Required = append(object.Required, name)
		}
	}
	c.Schemas[t.Name()] = object
	return schema{Ref: "#/components/schemas/" + t.Name()}
}
