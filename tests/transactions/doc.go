// Package transactions runs real transactional clients against a cluster that fails.
package transactions
