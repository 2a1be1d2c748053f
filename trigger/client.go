package trigger

import "net/http"

// withoutRedirects returns a copy of a client that follows no redirect. For nil it returns a
// default client.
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

// pooledTransport raises the default limit of two idle connections per host. With that limit, a
// worker's other slots would dial a new connection for every call.
func pooledTransport() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	pooled := standard.Clone()
	pooled.MaxIdleConnsPerHost = pooled.MaxIdleConns
	return pooled
}

// withoutLocation removes the Location header from responses. An http.Client parses that header
// before it calls CheckRedirect. If the URL is malformed, the client quotes all of it in an error
// that looks like a network failure.
type withoutLocation struct{ http.RoundTripper }

func (t withoutLocation) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if resp != nil {
		resp.Header.Del("Location")
	}
	return resp, err
}
