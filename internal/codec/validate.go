package codec

import "fmt"

// Split returns the first msgpack value in data, and the bytes that follow it. It checks that the
// value is as long as its headers claim, and is nested at most MaxDepth deep. Both results alias data,
// and success allocates nothing.
func Split(data []byte) (value, rest []byte, err error) {
	r := reader{data: data, skipLiterals: true}
	if r.skip(0); r.err != nil {
		return nil, nil, fmt.Errorf("invalid msgpack: %w", r.err)
	}
	return data[:r.pos:r.pos], data[r.pos:], nil
}

// validate checks that data is exactly one well-formed value, which stays within MaxDepth when it is
// placed inside depth lists or maps. A reader cannot fail on validated data.
func validate(data []byte, depth int) error {
	r := reader{data: data, skipLiterals: true}
	if r.skip(depth); r.err != nil {
		return fmt.Errorf("invalid msgpack: %w", r.err)
	}
	if r.pos < len(data) {
		return fmt.Errorf("invalid msgpack: the value ends after %d of %d bytes", r.pos, len(data))
	}
	return nil
}

// raw returns the bytes of the next value of validated data.
func (r *reader) raw() []byte {
	start := r.pos
	r.skip(0)
	return r.data[start:r.pos]
}

// skip passes over one value that lies inside depth lists or maps.
func (r *reader) skip(depth int) {
	t := r.next()
	if t.kind != kindList && t.kind != kindMap {
		return
	}
	if depth >= MaxDepth {
		r.fail(errTooDeep)
	}
	for n := t.children(); n > 0 && r.err == nil; n-- {
		r.skip(depth + 1)
	}
}
