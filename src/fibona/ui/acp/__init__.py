"""The Agent Client Protocol, by which an editor drives Fibona. It needs the `acp` extra.

server        the protocol's methods
conversation  one session, and the turn that it is taking
updates       events as the editor's updates
handover      the editor's prompts and MCP servers, as a session takes them
"""
