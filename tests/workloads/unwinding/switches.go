// Spends its time off its goroutines' stacks, in quick turns from two callers.
package main

// static volatile unsigned sink;
// __attribute__((noinline)) void spin(void) { for (int i = 0; i < 20000; i++) sink += i; }
import "C"

import (
	"runtime"
	"time"
)

type node struct{ left, right *node }

var kept interface{}

func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

//go:noinline
func descend(depth int) int {
	var room [64]int
	if depth > 0 {
		room[depth%64] = descend(depth - 1)
	}
	return room[depth%7]
}

func collect() {
	runtime.GC()
}

func statistics() {
	var stats runtime.MemStats
	for i := 0; i < 4; i++ {
		runtime.ReadMemStats(&stats)
	}
}

func grow() {
	done := make(chan int)
	go func() { done <- descend(100) }()
	<-done
}

func foreign() {
	C.spin()
}

func clock() {
	for i := 0; i < 200; i++ {
		time.Now()
	}
}

// The frames of these two are alike, so that only a return address tells which one called.

//go:noinline
func first(step func()) { step() }

//go:noinline
func second(step func()) { step() }

func main() {
	kept = tree(16)
	for round := 0; round < 20; round++ {
		first(collect)
	}
	for round := 0; round < 2000; round++ {
		first(clock)
		second(foreign)
		second(statistics)
		grow()
	}
}
