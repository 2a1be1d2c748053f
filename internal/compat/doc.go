// Package compat tests the current code beside the first release, on one namespace, and
// tests that Upgrade then fences that release out. The file RELEASE names its commit.
//
// Package replica is a program that a test drives over its standard input. It is built once
// with the release's tree, which comes from git archive, and once with the current one.
// A scenario that is given to eachWay runs twice, with the two builds in opposite roles.
// Afterwards both must read the same data, and Check must find nothing wrong with it.
//
// To cover a new kind of value, add it to replica.Payload. To cover a new behaviour, write a
// scenario: it can call the methods of Queue by name, and it decides what each handler does.
package compat
