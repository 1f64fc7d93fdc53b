package security

import "errors"

// Why a login fails, whatever its mechanism. A client must not be able to tell the first two apart.
var (
	ErrUnknownUser   = errors.New("the user has no password for this mechanism")
	ErrWrongPassword = errors.New("wrong password")
	ErrOtherIdentity = errors.New("the authorization id is not the user name")
)
