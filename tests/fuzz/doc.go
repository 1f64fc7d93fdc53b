// Package fuzz has the fuzz targets that start from whole requests. Those of single parsers lie beside them.
package fuzz
