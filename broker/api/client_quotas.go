package api

// ClientQuotas is what a Server needs to throttle clients.
type ClientQuotas struct{}

var quotaHandlers = family{}
