package codec_test

import (
	"testing"

	"github.com/dueq/dueq/internal/codec"
)

type email struct {
	UserID  int64  `json:"user_id"`
	To      string `json:"to"`
	Subject string `json:"subject"`
	Urgent  bool   `json:"urgent,omitempty"`
}

var welcome = email{UserID: 123456, To: "user@example.com", Subject: "Welcome"}

func BenchmarkAppend(b *testing.B) {
	for name, v := range map[string]any{"nil": nil, "bytes": make([]byte, 100), "string": "text", "struct": welcome} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			buf := make([]byte, 0, 256)
			for b.Loop() {
				if _, err := codec.Append(buf, v, limit); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	b.ReportAllocs()
	data := encode(b, welcome)
	var v email
	for b.Loop() {
		if err := codec.Decode(data, &v); err != nil {
			b.Fatal(err)
		}
	}
}
