package broker

// setCredentials takes the SCRAM credentials from a user's config, which is empty if it was removed.
func (b *Broker) setCredentials(user string, config map[string]string) {
	if err := b.logins.Credentials.Set(user, config); err != nil {
		b.logger.WithError(err).Errorf("The user %.100q cannot log in until its password is set again", user)
	}
}
