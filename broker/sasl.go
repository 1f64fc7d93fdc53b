package broker

// prepareLogins fills in b.logins, before the credentials are loaded.
func (*Broker) prepareLogins() error { return nil }

// setCredentials takes the SCRAM credentials from a user's config, which is empty if it was removed.
func (*Broker) setCredentials(string, map[string]string) {}
