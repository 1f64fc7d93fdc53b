package api

// ACLs is what a Server needs for authorization.
type ACLs struct{}

var aclHandlers = family{}
