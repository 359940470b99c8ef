// Package applyset makes a declared set of objects exist, and removes whatever else is in that set.
//
// Wrangler's apply decides what to create, update and prune. It is shown the whole live set and the whole desired
// set, each member as its name and one keyed digest, and its dry run returns the plan (plan.go). This package
// carries the plan out with the real objects (apply.go and write.go). Left to write them itself, Wrangler would copy
// Secret data into an annotation and its debug log, take over objects that belong to others, delete without a
// precondition, and leave a replaced object missing until the next apply.
package applyset
