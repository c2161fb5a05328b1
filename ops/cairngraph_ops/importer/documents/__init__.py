"""`import --documents`: reads files into documents, which the router chunks, embeds and links.

Every file is read and checked before anything is written. A document that is imported again
replaces itself, so an import that stopped is simply run again.
"""
