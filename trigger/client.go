package trigger

import "net/http"

// withoutRedirects returns a copy of a client, or of the default, that follows no redirect.
func withoutRedirects(given *http.Client) *http.Client {
	if given == nil {
		given = &http.Client{Transport: pooledTransport()}
	}
	client := *given
	if client.Transport == nil {
		client.Transport = http.DefaultTransport
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client.Transport = withoutLocation{client.Transport}
	return &client
}

// pooledTransport lifts the default of two idle connections to a host, with which
// a worker's other slots would dial for every call.
func pooledTransport() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	pooled := standard.Clone()
	pooled.MaxIdleConnsPerHost = pooled.MaxIdleConns
	return pooled
}

// withoutLocation hides where a redirect leads. A client parses that before it
// asks CheckRedirect, and reports a malformed one in full, as if the network had failed.
type withoutLocation struct{ http.RoundTripper }

func (t withoutLocation) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if resp != nil {
		resp.Header.Del("Location")
	}
	return resp, err
}
