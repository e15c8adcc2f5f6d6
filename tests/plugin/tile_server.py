"""A loopback XYZ, WMS and WMTS server over one GeoTIFF. It results as a process of its own.

The path's first part sets its manner: ok, slow, flaky (a request fails the first time), broken
(one column of tiles always fails) or locked (it wants a password).
"""

import base64
import sys
import tempfile
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
from osgeo import gdal

gdal.UseExceptions()
gdal.SetConfigOption("GDAL_PAM_ENABLED", "NO")
HALF_WORLD = 20037508.342789244
LOGIN = "Basic " + base64.b64encode(b"ann:open sesame").decode()
ZOOMS = range(19)
WMS = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms"
 xmlns:xlink="http://www.w3.org/1999/xlink"><Service><Name>WMS</Name><Title>t</Title></Service>
<Capability><Request><GetMap><Format>image/png</Format><DCPType><HTTP><Get>
<OnlineResource xlink:href="{base}/wms?"/></Get></HTTP></DCPType></GetMap></Request>
<Layer><Name>scene</Name><Title>t</Title><CRS>EPSG:32619</CRS>
<BoundingBox CRS="EPSG:32619" minx="320000" miny="4699360" maxx="320640" maxy="4700000"/>
</Layer></Capability></WMS_Capabilities>"""
MATRIX = """<TileMatrix><ows:Identifier>{z}</ows:Identifier><ScaleDenominator>{scale}
</ScaleDenominator><TopLeftCorner>-{half} {half}</TopLeftCorner><TileWidth>256</TileWidth>
<TileHeight>256</TileHeight><MatrixWidth>{n}</MatrixWidth><MatrixHeight>{n}</MatrixHeight>
</TileMatrix>"""
WMTS = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" version="1.0.0"
 xmlns:ows="http://www.opengis.net/ows/1.1"><Contents><Layer><ows:Identifier>scene</ows:Identifier>
<ows:WGS84BoundingBox><ows:LowerCorner>-180 -85</ows:LowerCorner>
<ows:UpperCorner>180 85</ows:UpperCorner></ows:WGS84BoundingBox>
<Style isDefault="true"><ows:Identifier>default</ows:Identifier></Style><Format>image/png</Format>
<TileMatrixSetLink><TileMatrixSet>web</TileMatrixSet></TileMatrixSetLink>
<ResourceURL format="image/png" resourceType="tile"
 template="{base}/{{TileMatrix}}/{{TileCol}}/{{TileRow}}"/></Layer>
<TileMatrixSet><ows:Identifier>web</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>
{matrices}</TileMatrixSet></Contents></Capabilities>"""


def endless(path, margin=640):
    """The scene mirrored on all sides, as a real service has no black edge."""
    source = gdal.Open(path)
    values = np.pad(source.ReadAsArray(), ((0, 0), (margin, margin), (margin, margin)), "symmetric")
    wide = gdal.Translate("/vsimem/wide.tif", source, srcWin=(-margin, -margin, *values.shape[1:]))
    wide.WriteArray(values)
    return wide.GetDescription()


SOURCE = endless(sys.argv[1])


def render(crs, bounds, width, height):
    options = {"dstSRS": crs, "outputBounds": bounds, "width": width, "height": height}
    warped = gdal.Warp("", SOURCE, format="MEM", resampleAlg="cubic", **options)
    with tempfile.NamedTemporaryFile(suffix=".png") as file:
        gdal.Translate(file.name, warped, creationOptions=["ZLEVEL=1"])
        return Path(file.name).read_bytes()


class Handler(BaseHTTPRequestHandler):
    seen: set = set()  # noqa: RUF012

    def do_GET(self):
        url = urlsplit(self.path)
        _, manner, *rest = url.path.split("/")
        query = {key.upper(): value for key, value in parse_qsl(url.query)}
        base = f"http://{self.headers['Host']}/{manner}"
        if manner == "locked" and self.headers["Authorization"] != LOGIN:
            return self.answer(403)
        if rest == ["WMTSCapabilities.xml"]:
            scale = 2 * HALF_WORLD / 256 / 0.00028
            matrices = (
                MATRIX.format(z=z, n=2**z, half=HALF_WORLD, scale=scale / 2**z) for z in ZOOMS
            )
            return self.answer(
                200, WMTS.format(base=base, matrices="".join(matrices)).encode(), "text/xml"
            )
        if query.get("REQUEST") == "GetCapabilities":
            return self.answer(200, WMS.format(base=base).encode(), "text/xml")
        time.sleep({"slow": 0.3, "stuck": 20}.get(manner, 0))
        if manner == "flaky" and self.path not in self.seen:
            self.seen.add(self.path)
            return self.answer(404)
        if rest == ["wms"]:
            bounds = list(map(float, query["BBOX"].split(",")))
            return self.answer(
                200, render(query["CRS"], bounds, int(query["WIDTH"]), int(query["HEIGHT"]))
            )
        z, x, y = map(int, rest)
        if manner == "broken" and x % 3 == 0:
            return self.answer(404)
        side = 2 * HALF_WORLD / 2**z
        left, top = x * side - HALF_WORLD, HALF_WORLD - y * side
        return self.answer(200, render("EPSG:3857", (left, top - side, left + side, top), 256, 256))

    def answer(self, code, body=b"", kind="image/png"):
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
