// Package groups tests consumer groups and their offsets: request by request, across
// failovers, and through real clients.
package groups
