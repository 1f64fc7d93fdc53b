package conf

var quotaSettings = inert("no quotas yet",
	keys{className, `client.quota.callback.class`},
	keys{intFrom(1), `alter.log.dirs.replication.quota.window.num=11 alter.log.dirs.replication.quota.window.size.seconds=1
		controller.quota.window.num=11 controller.quota.window.size.seconds=1 quota.window.num=11 quota.window.size.seconds=1
		replication.quota.window.num=11 replication.quota.window.size.seconds=1`},
	keys{longFrom(1), `quota.consumer.default quota.producer.default`},
)

// Quotas says how clients' use of a broker is measured.
type Quotas struct{}

func (*reader) resolveQuotas(*Broker) error { return nil }
