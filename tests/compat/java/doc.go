// Package java runs software from Maven Central, unchanged, against three brokers. Its tests need
// the build tag compat, a JDK and Maven: run them with "make compat".
//
// The programs in testdata only drive that software and print what it told them. The tests judge
// that, and read what the brokers hold with a client of their own.
package java
