package server

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// Direct makes a listener's connections read and write without telling Go's
// scheduler, which is safe because their sockets never block. An ordinary system
// call wakes the runtime's monitor thread, and between the autoscaler's calls that
// thread goes back to sleep: thousands of times a loop.
func Direct(listener net.Listener) net.Listener { return directListener{listener} }

type directListener struct{ net.Listener }

func (l directListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		return conn, err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		conn.Close()
		return nil, err
	}
	return directConn{conn, newDirection("read", syscall.SYS_READ, raw.Read), newDirection("write", syscall.SYS_WRITE, raw.Write)}, nil
}

type directConn struct {
	net.Conn
	in, out *direction
}

func (c directConn) Read(buffer []byte) (int, error) {
	c.in.Lock()
	defer c.in.Unlock()
	n, err := c.in.transfer(buffer)
	if n == 0 && err == nil && len(buffer) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (c directConn) Write(data []byte) (written int, err error) {
	c.out.Lock()
	defer c.out.Unlock()
	for written < len(data) && err == nil {
		var n int
		n, err = c.out.transfer(data[written:])
		written += n
	}
	return written, err
}

// direction is the reading or the writing half of a connection.
type direction struct {
	sync.Mutex
	// transfer makes one read or write. Its caller must hold the lock.
	transfer func(buffer []byte) (int, error)
}

// newDirection leaves the waiting and the deadlines to whenReady. Whatever is passed
// to that escapes to the heap, so all transfers share one attempt and its variables.
func newDirection(name string, call uintptr, whenReady func(func(fd uintptr) bool) error) *direction {
	var (
		buffer []byte
		n      uintptr
		errno  syscall.Errno
	)
	attempt := func(fd uintptr) (done bool) {
		for errno = syscall.EINTR; errno == syscall.EINTR; {
			n, _, errno = syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)))
		}
		return errno != syscall.EAGAIN
	}
	return &direction{transfer: func(next []byte) (int, error) {
		buffer = next
		if err := whenReady(attempt); err != nil {
			return 0, err
		}
		if errno != 0 {
			return 0, os.NewSyscallError(name, errno)
		}
		return int(n), nil
	}}
}
