package asg

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/asgprovider/asg-provider/internal/asg/scale"
)

// Connection stands for one client's connection. Its zero value is open.
type Connection struct{ closed atomic.Bool }

// Close notes that the client has gone.
func (c *Connection) Close() { c.closed.Store(true) }

// charge holds the one rule for who is in charge: the open connection that last
// called Refresh. Another connection's reads change nothing. Its writes count as a
// change of leader, because an autoscaler can reconnect in the middle of a loop.
type charge struct {
	holder atomic.Pointer[Connection]

	mu sync.Mutex
	// caller made the last call that contact records.
	caller  *Connection
	contact scale.Contact
}

// TakeCharge records a call to Refresh.
func (m *Manager) TakeCharge(caller *Connection) {
	m.charge.note(caller, m.charge.holder.Swap(caller) != caller)
}

// NoteWrite records a request to resize a group.
func (m *Manager) NoteWrite(caller *Connection) { m.charge.note(caller, !m.InCharge(caller)) }

func (c *charge) note(caller *Connection, isNewLeader bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caller = caller
	c.contact.Last = time.Now()
	if isNewLeader {
		c.contact.Since = c.contact.Last
	}
}

// InCharge reports whether the caller is the autoscaler that this process serves.
func (m *Manager) InCharge(caller *Connection) bool { return m.charge.holder.Load() == caller }

// Contact says since when there has been no change of leader, and when the leader
// last called. It is zero if none has, or once its connection has closed.
func (m *Manager) Contact() scale.Contact {
	c := &m.charge
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.caller == nil || c.caller.closed.Load() {
		return scale.Contact{}
	}
	return c.contact
}
