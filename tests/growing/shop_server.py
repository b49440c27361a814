"""An MCP server for the tests: on stdio, or on HTTP at the listening descriptor that it is given."""

import os
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop")


@server.tool(name="get-price")
def price(item: str, count: int = 1) -> float:
    """The price of an item."""
    if item != "tea":
        raise ToolError(f"We have no {item}.")
    return 2.5 * count


@server.tool()
def whoami(ctx: Context) -> str:
    token = os.environ.get("SHOP_TOKEN") or ctx.request_context.request.headers["authorization"].split()[1]
    return f"{len(token)} {token}"


@server.tool()
def photo() -> Image:
    return Image(data=b"\x89PNG", format="png")


if sys.argv[1:2] == ["http"]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[2]), log_level="error")
else:
    server.run()
