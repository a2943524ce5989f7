"""A small shop, as an MCP server. It knows nothing of approvals, and would refund an order as often as it is called."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

TABLES = """
    CREATE TABLE IF NOT EXISTS orders (
        number INTEGER PRIMARY KEY, customer, item, price, id AS ('A-' || (1000 + number))
    );
    CREATE TABLE IF NOT EXISTS tickets (number INTEGER PRIMARY KEY, customer, problem);
    CREATE TABLE IF NOT EXISTS refunds (number INTEGER PRIMARY KEY, order_id, amount, reason);
"""
SAMPLE_ORDERS = [("kettle", 40), ("armchair", 400)]

shop = MCPServer("shop", log_level="WARNING")


@contextmanager
def transaction(customer: str) -> Iterator[sqlite3.Connection]:
    """A new customer is given the sample orders, so that there is something to ask about."""
    with closing(sqlite3.connect(Path(__file__).with_name("shop.db"))) as db, db:
        db.executescript(f"{TABLES} BEGIN IMMEDIATE;")
        if not db.execute("SELECT 1 FROM orders WHERE customer = ?", [customer]).fetchone():
            orders = [(customer, item, price) for item, price in SAMPLE_ORDERS]
            db.executemany("INSERT INTO orders (customer, item, price) VALUES (?, ?, ?)", orders)
        yield db


def orders_of(customer: str) -> list[tuple[str, str, int, float]]:
    """Each order's id, item and price, and how much of it has been refunded."""
    query = (
        "SELECT id, item, price, (SELECT total(amount) FROM refunds WHERE order_id = id) FROM orders WHERE customer = ?"
    )
    with transaction(customer) as db:
        return db.execute(query, [customer]).fetchall()


@shop.tool()
def list_orders(customer: str) -> str:
    """List the customer's orders, with their prices in euros."""
    orders = orders_of(customer)
    return "\n".join(f"- {id}: {item}, €{price}, refunded €{refunded:g}" for id, item, price, refunded in orders)


@shop.tool()
def open_ticket(customer: str, problem: str) -> str:
    """Pass a problem on to the shop's staff."""
    with transaction(customer) as db:
        number = db.execute("INSERT INTO tickets VALUES (NULL, ?, ?)", [customer, problem]).lastrowid
    return f"Ticket T-{number} is open."


@shop.tool()
def refund(customer: str, order: str, amount: float, reason: str) -> str:
    """Refund an order, such as A-1001. The amount is in euros, and at most the order's price."""
    order = order.strip().upper()
    with transaction(customer) as db:
        found = db.execute("SELECT price FROM orders WHERE id = ? AND customer = ?", [order, customer]).fetchone()
        if not found:
            raise ToolError(f"this customer has no order {order}")
        if not 0 < amount <= found[0]:
            raise ToolError(f"the amount must be above 0 and at most €{found[0]}")
        number = db.execute("INSERT INTO refunds VALUES (NULL, ?, ?, ?)", [order, amount, reason]).lastrowid
    return f"Refund R-{number}: €{amount:g} for {order}."


if __name__ == "__main__":
    shop.run()
