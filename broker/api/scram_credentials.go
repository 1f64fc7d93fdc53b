package api

var scramHandlers = family{}
